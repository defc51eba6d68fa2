name: nightly
connectors:
  crm:
    type: http
    base_url: ${CRM_URL:-http://127.0.0.1:8787}
    auth: { type: bearer, token: "${CRM_TOKEN:-test}" }
    idempotency_header: Idempotency-Key
    rate_limit: { requests: 50, per: second }
steps:
  - name: extract
    type: read
    config: { path: customers.csv }
  - name: detect
    type: find_changes
    config: { collection: export, key: CustomerID, ignore: ExportedAt }
  - name: push
    type: sync_record
    concurrency: 4
    config: |
      {
        "connector": "crm", "resource": "customers", "collection": "customers",
        "data": { "number": input.CustomerID, "name": input.Name, "email": input.Email },
        "match": ["number"]
      }
