# The addresses and keys are those of ../stand-ins/start.mjs, unless the variables say otherwise.
source:
  type: sqlite
  path: crm.db
destination:
  type: freshdesk
  base_url: "${FRESHDESK_URL:-http://127.0.0.1:8787}"
  api_key: "${FRESHDESK_KEY:-test}"
api:
  type: http
  base_url: "${API_URL:-http://127.0.0.1:8788}"
  auth: { type: bearer, token: "${API_TOKEN:-test}" }
