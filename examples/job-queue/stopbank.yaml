# One pool of renderers serves live previews first, then the jobs of paying customers, then the rest.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
store: jobs.db

tenant:
  header: X-Plan
  weights: {paid: 4}

upstreams:
  renderer:
    endpoints: [127.0.0.1:9001, 127.0.0.1:9002, 127.0.0.1:9003, 127.0.0.1:9004]

routes:
  - path: /previews
    upstream: renderer
    class: critical
    deadline: 1s

  # A caller sends `Prefer: respond-async`, and gets 202 once the job is stored.
  - path: /renders
    upstream: renderer
    deadline: 5s
    idempotent: true
    jobs: {start_within: 90s, max_bytes: 256MiB}
