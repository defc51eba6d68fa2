# yaml-language-server: $schema=../../docs/reference/pipeline.schema.json
name: announce_changes
description: Posts an event for each contact whose name or address is new or has changed. Never writes to the source.
steps:
  - name: read_contacts
    type: call_method
    config: { connector: source, method: select, args: { table: contacts, columns: [id, name, email] } }

  - name: changed
    type: filter_changes
    config: '{ "collection": "contacts", "key": input.id, "value": input }'

  - name: announce
    type: call_method
    concurrency: 4
    config: |
      { "connector": "api", "method": "create", "args": { "resource": "events", "data": { "contact": input } } }

  - name: done
    type: commit_changes
    config: { collection: contacts }
