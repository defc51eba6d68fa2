# yaml-language-server: $schema=../../docs/reference/pipeline.schema.json
name: mirror_accounts
description: Keeps a table equal to a daily extract. EXTRACT=../accounts/tuesday.csv gives it the next day's.
steps:
  - name: extract
    type: read
    config: { path: "${EXTRACT:-../accounts/monday.csv}" }

  - name: detect
    type: find_changes
    config: { collection: mirrored_accounts, key: AccountID, only: [Name, Email] }
    add: &store # An upsert can be repeated, which a change that is in doubt needs.
      - name: store
        type: call_method
        config: |
          { "connector": "source", "method": "upsert",
            "args": { "table": "accounts", "data": { "id": input.AccountID, "name": input.Name, "email": input.Email } } }
    update: *store
    delete:
      - name: remove
        type: call_method
        config: |
          { "connector": "source", "method": "delete", "args": { "table": "accounts", "filter": { "id": input.AccountID } } }
