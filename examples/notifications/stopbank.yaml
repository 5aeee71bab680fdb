# Login codes and campaigns share one SMS provider, which allows the whole fleet 3,000 messages a minute.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
store: ${DATABASE_URL:-postgres://stopbank@127.0.0.1/stopbank}
fleet: {name: notifications, replica: "${HOSTNAME:-local}"}

tenant: {header: X-Team}

budgets:
  sms-quota:
    rate_limit: {rate: 2700/m, burst: 40, wait: true, scope: fleet}

upstreams:
  provider:
    endpoints: ["${SMS_PROVIDER:-127.0.0.1:9001}"]
    budgets: [sms-quota]
    # By these the provider promises that it sent nothing, so the message may be offered again.
    unprocessed: [429, 503]

routes:
  - path: /codes
    upstream: provider
    class: critical
    deadline: 3s

  - path: /campaigns
    upstream: provider
    deadline: 10s
    jobs: {start_within: 15m, expire_after: 2h}
