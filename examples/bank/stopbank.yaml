# A bank's three services behind one gateway. README.md walks through an outage.
listen: ${BANK_LISTEN:-127.0.0.1:8080}
admin: ${BANK_ADMIN:-127.0.0.1:9901}

flags:
  accounts-maintenance: false

upstreams:
  accounts:
    endpoints:
      - ${ACCOUNTS_1:-127.0.0.1:9001}
      - ${ACCOUNTS_2:-127.0.0.1:9002}
      - ${ACCOUNTS_3:-127.0.0.1:9003}
    connect_timeout: 500ms
    retry: &retry {attempts: 3, base: 100ms, jitter: 50%}
    breaker: &breaker {window: 10, min_calls: 5, failure_rate: 50%, open_for: 30s, probes: 3}
  cards:
    endpoints: ["${CARDS:-127.0.0.1:9004}"]
    connect_timeout: 500ms
    retry: *retry
    breaker: *breaker
  transfers:
    endpoints: ["${TRANSFERS:-127.0.0.1:9005}"]
    connect_timeout: 500ms
    retry: *retry
    breaker: *breaker

routes:
  # An old balance, marked as such, is better than none. Each customer gets only their own.
  - path: /accounts
    upstream: accounts
    deadline: 2s
    fallback:
      cache: {max_age: 1h, per: [Authorization]}
    when_flag: {accounts-maintenance: fallback}

  - path: /cards
    upstream: cards
    deadline: 2s

  # Money moves or it does not: no fallback, and a transfer that was sent is never sent again.
  - path: /transfers
    upstream: transfers
    deadline: 2s
    when_flag:
      accounts-maintenance: {refuse: Transfers are paused while we work on accounts.}
