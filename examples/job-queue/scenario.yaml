# Free users' jobs take the load from 500 to 1,200 a second for a minute. The renderers complete 800.
duration: 4m

services:
  renderer: {instances: 4, workers: 20, latency: 100ms}

traffic:
  - {route: /previews, tenant: paid, rate: 100/s}
  - {route: /renders, tenant: paid, job: true, size: 2KB, rate: 200/s}
  - route: /renders
    tenant: free
    job: true
    size: 2KB
    rate: 200/s
    changes: [{at: 30s, for: 60s, rate: 900/s}]

objectives:
  - {route: /previews, useful: 99%, within: 500ms}
  - {route: /renders, tenant: paid, useful: 99%, within: 2s}
  - {route: /renders, tenant: free, useful: 99.9%, within: 90s}
