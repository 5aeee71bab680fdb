rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: an outage pages within minutes and clears soon after; a smoulder gets a ticket; a route within budget, nothing
    interval: 1m
    input_series:
      - {series: 'stopbank_objective_ratio{route="outage"}', values: 0.999x100}
      - {series: 'stopbank_objective_requests_total{route="outage"}', values: 0+1000x100}
      - {series: 'stopbank_objective_good_total{route="outage"}', values: 0+1000x60 60500+500x9 66000+1000x29}
      - {series: 'stopbank_objective_ratio{route="smoulder"}', values: 0.999x100}
      - {series: 'stopbank_objective_requests_total{route="smoulder"}', values: 0+1000x100}
      - {series: 'stopbank_objective_good_total{route="smoulder"}', values: 0+990x100}
      - {series: 'stopbank_objective_ratio{route="lenient"}', values: 0.95x100}
      - {series: 'stopbank_objective_requests_total{route="lenient"}', values: 0+1000x100}
      - {series: 'stopbank_objective_good_total{route="lenient"}', values: 0+960x100}
      - {series: 'stopbank_objective_ratio{route="idle"}', values: 0.999x100}
      - {series: 'stopbank_objective_requests_total{route="idle"}', values: 0x100}
      - {series: 'stopbank_objective_good_total{route="idle"}', values: 0x100}
    alert_rule_test:
      - {eval_time: 60m, alertname: StopbankFastBurn, exp_alerts: []}
      - eval_time: 63m
        alertname: StopbankFastBurn
        exp_alerts:
          - exp_labels: {severity: page, route: outage}
            exp_annotations: {summary: Route outage is missing its objective fast}
      - {eval_time: 77m, alertname: StopbankFastBurn, exp_alerts: []}
      - eval_time: 60m
        alertname: StopbankSlowBurn
        exp_alerts:
          - exp_labels: {severity: ticket, route: smoulder}
            exp_annotations: {summary: Route smoulder keeps missing its objective}

  - name: shedding alerts and a rate limit does not; a probing breaker alerts unless its route is idle
    interval: 1m
    input_series:
      - {series: 'stopbank_requests_total{route="shed", outcome="useful"}', values: 0+900x20}
      - {series: 'stopbank_requests_total{route="shed", outcome="refused"}', values: 0+100x20}
      - {series: 'stopbank_refused_total{route="shed", reason="overloaded"}', values: 0+100x20}
      - {series: 'stopbank_requests_total{route="limited", outcome="refused"}', values: 0+100x20}
      - {series: 'stopbank_refused_total{route="limited", reason="rate_limited"}', values: 0+100x20}
      - {series: 'stopbank_requests_total{route="idle", outcome="refused"}', values: 5x20}
      - {series: 'stopbank_breaker_state{route="shed", upstream="a"}', values: 0 1 1 2 1 1 2 1 1 0x10}
      - {series: 'stopbank_breaker_state{route="idle", upstream="a"}', values: 2x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StopbankShedding, exp_alerts: []}
      - eval_time: 15m
        alertname: StopbankShedding
        exp_alerts:
          - exp_labels: {severity: ticket, route: shed}
            exp_annotations: {summary: The service behind route shed cannot keep up}
      - eval_time: 8m
        alertname: StopbankBreakerOpen
        exp_alerts:
          - exp_labels: {severity: page, route: shed, upstream: a}
            exp_annotations: {summary: The breaker from route shed to upstream a stays open}
      - {eval_time: 9m, alertname: StopbankBreakerOpen, exp_alerts: []}

  - name: the troubled replica alerts, and the sound one does not
    interval: 1m
    input_series:
      - {series: 'stopbank_endpoints{instance="bad", upstream="a", state="up"}', values: 0x15}
      - {series: 'stopbank_endpoints{instance="bad", upstream="a", state="ejected"}', values: 2x15}
      - {series: 'stopbank_endpoints{instance="good", upstream="a", state="up"}', values: 0x15}
      - {series: 'stopbank_endpoints{instance="good", upstream="a", state="ramping"}', values: 1x15}
      - {series: 'stopbank_discovery_failing{instance="bad", upstream="a"}', values: 1x15}
      - {series: 'stopbank_discovery_failing{instance="good", upstream="a"}', values: 1x5 0 1x8}
      - {series: 'stopbank_ready{instance="bad"}', values: 0x15}
      - {series: 'stopbank_ready{instance="good"}', values: 1x13 0 0}
      - {series: 'stopbank_reloads_refused_total{instance="bad"}', values: 0x10 1x4}
      - {series: 'stopbank_reloads_refused_total{instance="good"}', values: 3x15}
      - {series: 'stopbank_access_log_dropped_total{instance="bad"}', values: 0+10x15}
      - {series: 'stopbank_access_log_dropped_total{instance="good"}', values: 0 10x14}
      - {series: 'stopbank_store_up{instance="bad"}', values: 0x15}
      - {series: 'stopbank_store_up{instance="good"}', values: 1x15}
      - {series: 'stopbank_keys_unknown{instance="bad"}', values: 2x15}
      - {series: 'stopbank_keys_unknown{instance="good"}', values: 1 0x14}
      - {series: 'stopbank_fleet_alarm{instance="bad"}', values: 1x15}
      - {series: 'stopbank_fleet_alarm{instance="good"}', values: 0x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: StopbankNoEndpoints
        exp_alerts:
          - exp_labels: {severity: page, instance: bad, upstream: a}
            exp_annotations: {summary: Upstream a has no endpoint in service}
      - eval_time: 15m
        alertname: StopbankDiscoveryFailing
        exp_alerts:
          - exp_labels: {severity: ticket, instance: bad, upstream: a}
            exp_annotations: {summary: The endpoints of upstream a cannot be looked up}
      - eval_time: 15m
        alertname: StopbankNotReady
        exp_alerts:
          - exp_labels: {severity: ticket, instance: bad}
            exp_annotations: {summary: bad is not ready for traffic}
      - eval_time: 15m
        alertname: StopbankReloadRefused
        exp_alerts:
          - exp_labels: {severity: ticket, instance: bad}
            exp_annotations: {summary: bad refused a new configuration}
      - eval_time: 15m
        alertname: StopbankAccessLogDropping
        exp_alerts:
          - exp_labels: {severity: ticket, instance: bad}
            exp_annotations: {summary: bad is losing lines of its access log}
      - eval_time: 15m
        alertname: StopbankStoreDown
        exp_alerts:
          - exp_labels: {severity: page, instance: bad}
            exp_annotations: {summary: bad cannot use its store}
      - eval_time: 15m
        alertname: StopbankUnknownWrites
        exp_alerts:
          - exp_labels: {severity: ticket, instance: bad}
            exp_annotations: {summary: bad has keyed writes whose outcome is unknown}
      - eval_time: 15m
        alertname: StopbankFleetBoundLost
        exp_alerts:
          - exp_labels: {severity: page, instance: bad}
            exp_annotations: {summary: bad can no longer vouch for the fleet's limits}
