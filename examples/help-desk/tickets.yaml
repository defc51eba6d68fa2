name: tickets
steps:
  - name: read
    type: call_method
    config:
      connector: old_desk
      method: select
      args: { sql: SELECT * FROM cases }
  - name: push
    type: sync_record
    concurrency: 4
    config: |
      {
        "connector": "new_desk", "resource": "api/v2/tickets", "collection": "tickets", "key": input.id,
        "data": {
          "requester_id": $destinationId("contacts", input.user_id),
          "subject": input.title,
          "description": input.body,
          "status": $lookup({ "open": 2, "waiting": 3, "solved": 4 }, input.state),
          "priority": 1,
          "custom_fields": { "cf_old_id": input.id }
        },
        "match": ["requester_id", "custom_fields.cf_old_id"],
        "update": "changed",
        "writeback": { "connector": "old_desk", "table": "cases", "id_field": "freshdesk_id" }
      }
