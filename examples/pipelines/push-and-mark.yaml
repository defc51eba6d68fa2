# yaml-language-server: $schema=../../docs/reference/pipeline.schema.json
name: push_and_mark
description: Creates each new contact in Freshdesk, and writes its id, or why it was refused, back to the row.
steps:
  - name: read_pending
    type: call_method
    config:
      connector: source
      method: select
      args:
        sql: SELECT * FROM contacts WHERE synced IS NULL

  - name: guarded
    type: try
    steps:
      - name: create_contact
        type: call_method
        concurrency: 4
        config: |
          { "connector": "destination", "method": "create",
            "args": { "resource": "api/v2/contacts", "data": { "name": input.name, "email": input.email } } }
    catch:
      - name: note_refusal
        type: mark_processed
        config: |
          { "connector": "source", "table": "contacts", "fields": { "last_error": $error.message } }

  # The reply has replaced the item, so the row's own id comes from $source.
  - name: mark_synced
    type: mark_processed
    config: |
      { "connector": "source", "table": "contacts", "key": $source.id,
        "fields": { "synced": true, "destination_id": $string(input.id), "last_error": null } }
