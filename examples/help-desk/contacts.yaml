name: contacts
steps:
  - name: read
    type: call_method
    config:
      connector: old_desk
      method: select
      args: { sql: SELECT * FROM users }
  - name: push
    type: sync_record
    concurrency: 4
    config: |
      {
        "connector": "new_desk", "resource": "api/v2/contacts", "collection": "contacts", "key": input.id,
        "data": { "name": input.name, "email": input.email },
        "writeback": { "connector": "old_desk", "table": "users", "id_field": "freshdesk_id" }
      }
