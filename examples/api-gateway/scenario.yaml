# A crawler triples the load, more instances come a minute later, and then one hangs.
duration: 5m
replicas: 3

services:
  api:
    instances: 4
    workers: 12
    latency: 40ms
    contention: 5%
    autoscale: {max_instances: 8, delay: 60s}

traffic:
  - {route: /checkout, tenant: shop, method: POST, rate: 100/s}
  - {route: /catalogue, tenant: shop, rate: 500/s}
  - {route: /reports, tenant: shop, cost: 10, rate: 10/s}
  - route: /catalogue
    tenant: crawler
    rate: 100/s
    changes: [{at: 1m, for: 2m, rate: 1700/s}]

faults:
  - {at: 210s, for: 30s, service: api, instance: 1, state: hung}

objectives:
  - {route: /checkout, useful: 99%, within: 500ms}
  - {route: /catalogue, tenant: shop, useful: 98%, within: 500ms}
