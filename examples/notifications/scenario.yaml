# A campaign of 12,000 messages is submitted in one minute. While it drains, the provider fails for 20 seconds.
duration: 12m
replicas: 2

services:
  # 50 a second. Beyond that it holds two seconds' worth, and turns the rest away.
  provider: {instances: 1, workers: 10, latency: 200ms, max_waiting: 100}

traffic:
  - {route: /codes, tenant: login, method: POST, rate: 10/s}
  - {route: /campaigns, tenant: billing, job: true, rate: 2/s}
  - route: /campaigns
    tenant: marketing
    job: true
    rate: 0/s
    changes: [{at: 1m, for: 1m, rate: 200/s}]

faults:
  - {at: 4m, for: 20s, service: provider, errors: 100%}

objectives:
  - {route: /codes, for: 230s, useful: 99.5%, within: 1s}
  - {route: /campaigns, tenant: billing, useful: 99%, within: 1m}
  - {route: /campaigns, tenant: marketing, useful: 99.9%, within: 10m}
