# Prometheus rules for Stopbank. Test them with: promtool test rules alerts_test.yaml
groups:
  - name: stopbank-objectives
    rules:
      - record: route:stopbank_burn_rate:5m
        expr: >-
          (1 - sum by (job, route) (rate(stopbank_objective_good_total[5m]))
             / sum by (job, route) (rate(stopbank_objective_requests_total[5m])))
          / (1 - max by (job, route) (stopbank_objective_ratio))
      - record: route:stopbank_burn_rate:30m
        expr: >-
          (1 - sum by (job, route) (rate(stopbank_objective_good_total[30m]))
             / sum by (job, route) (rate(stopbank_objective_requests_total[30m])))
          / (1 - max by (job, route) (stopbank_objective_ratio))
      - record: route:stopbank_burn_rate:1h
        expr: >-
          (1 - sum by (job, route) (rate(stopbank_objective_good_total[1h]))
             / sum by (job, route) (rate(stopbank_objective_requests_total[1h])))
          / (1 - max by (job, route) (stopbank_objective_ratio))
      - record: route:stopbank_burn_rate:6h
        expr: >-
          (1 - sum by (job, route) (rate(stopbank_objective_good_total[6h]))
             / sum by (job, route) (rate(stopbank_objective_requests_total[6h])))
          / (1 - max by (job, route) (stopbank_objective_ratio))

      # Of a 30-day budget, 14.4 spends 2% in an hour, and 6 spends 5% in six hours. The short window ends the
      # alert soon after the trouble ends.
      - alert: StopbankFastBurn
        expr: route:stopbank_burn_rate:1h > 14.4 and route:stopbank_burn_rate:5m > 14.4
        labels: {severity: page}
        annotations:
          summary: "Route {{ $labels.route }} is missing its objective fast"
      - alert: StopbankSlowBurn
        expr: route:stopbank_burn_rate:6h > 6 and route:stopbank_burn_rate:30m > 6
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Route {{ $labels.route }} keeps missing its objective"

  - name: stopbank-causes
    rules:
      - alert: StopbankShedding
        expr: >-
          sum by (job, route) (rate(stopbank_refused_total{reason=~"overloaded|queue_full|deadline_exceeded"}[5m]))
          / sum by (job, route) (rate(stopbank_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The service behind route {{ $labels.route }} cannot keep up"
      # An open breaker goes half-open to probe, so any state but closed counts.
      - alert: StopbankBreakerOpen
        expr: max by (job, route, upstream) (stopbank_breaker_state) > 0 and on (job, route)
          sum by (job, route) (rate(stopbank_requests_total[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The breaker from route {{ $labels.route }} to upstream {{ $labels.upstream }} stays open"
      - alert: StopbankNoEndpoints
        expr: sum by (job, instance, upstream) (stopbank_endpoints{state=~"up|ramping"}) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Upstream {{ $labels.upstream }} has no endpoint in service"
      - alert: StopbankDiscoveryFailing
        expr: stopbank_discovery_failing == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The endpoints of upstream {{ $labels.upstream }} cannot be looked up"
      - alert: StopbankNotReady
        expr: stopbank_ready == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is not ready for traffic"
      - alert: StopbankReloadRefused
        expr: increase(stopbank_reloads_refused_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused a new configuration"
      - alert: StopbankAccessLogDropping
        expr: rate(stopbank_access_log_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is losing lines of its access log"
      - alert: StopbankStoreDown
        expr: stopbank_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
      - alert: StopbankUnknownWrites
        expr: stopbank_keys_unknown > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has keyed writes whose outcome is unknown"
      - alert: StopbankFleetBoundLost
        expr: stopbank_fleet_alarm == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} can no longer vouch for the fleet's limits"
