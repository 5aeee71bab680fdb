# Three replicas of this file stand before one API, whose database takes 100 connections in all.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
store: ${DATABASE_URL:-postgres://stopbank@127.0.0.1/stopbank}
fleet: {name: api, replica: "${HOSTNAME:-local}"}

tenant: {header: X-Customer, weights: {shop: 3}}

budgets:
  database:
    concurrency: {max: 100, scope: fleet}

upstreams:
  api:
    discovery: {dns: "${API_HOST:-localhost}:9001"}
    budgets: [database]

routes:
  - {path: /checkout, upstream: api, class: critical, deadline: 1s}
  - {path: /catalogue, upstream: api, deadline: 1s}
  - {path: /reports, upstream: api, class: bulk, deadline: 5s}
