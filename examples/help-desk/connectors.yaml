old_desk:
  type: sqlite
  path: old-desk.db
new_desk:
  type: freshdesk
  base_url: ${FRESHDESK_URL:-http://127.0.0.1:8787} # for a real account, replace with domain: NAME
  api_key: ${FRESHDESK_KEY:-test}
