# For `promtool test rules`. Series have one point a minute.
rule_files: [rules.yaml]
tests:
  - name: a lasting leak alerts although it is all spilled, through a gap and a change of agent
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", pod="web", container="app", instance="old"}', values: 2048x9 0 2048x9 stale}
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", pod="web", container="app", instance="new"}', values: _x21 2048x20}
      - {series: 'oakum_spilled_bytes{namespace="shop", pod="web", container="app", instance="old"}', values: 0+122880x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: OakumLeakGrowing, exp_alerts: []}
      - eval_time: 31m
        alertname: OakumLeakGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: web, container: app}
            exp_annotations:
              summary: A container has been leaking memory for half an hour.
              description: shop/web (app) leaks 2kiB a second.
              runbook: docs/alerts.md#oakumleakgrowing

  - name: steady, warming and bursty containers never alert, even with little room
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{pod="steady"}', values: 0x60}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="warming"}', values: 1e6x20 0x40}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="loading"}', values: 1e7x5 0x55}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="bursty"}', values: 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x15}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="trickle"}', values: 100x60}
      - {series: 'oakum_cgroup_limit_bytes{pod="steady"}', values: 1e9x60}
      - {series: 'oakum_footprint_bytes{pod="steady"}', values: 1e9x60}
      - {series: 'oakum_spill_processes{pod="steady", state="observing"}', values: 1x60}
      - {series: 'oakum_cgroup_limit_bytes{pod="loading"}', values: 1e9x60}
      - {series: 'oakum_footprint_bytes{pod="loading"}', values: 4e8+1e8x5 9e8x55}
      - {series: 'oakum_memory_target_bytes{pod="loading"}', values: 8e8x60}
      - {series: 'oakum_spill_processes{pod="loading", state="observing"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: OakumLeakGrowing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count_over_time(ALERTS{alertstate="firing", pod!=""}[1h])', exp_samples: []}

  - name: the forecast counts spill space only while the leak can go there
    interval: 1m
    input_series:
      # Each leaks 100 kB a second, and at 15m has 120 MB of RAM left.
      - {series: 'oakum_leak_growth_bytes_per_second{pod="roomy"}', values: 1e5x15}
      - {series: 'oakum_cgroup_limit_bytes{pod="roomy"}', values: 1e9x15}
      - {series: 'oakum_cgroup_usage_bytes{pod="roomy"}', values: 1e9x15}
      - {series: 'oakum_footprint_bytes{pod="roomy"}', values: 8.8e8x15}
      - {series: 'oakum_memory_target_bytes{pod="roomy"}', values: 8e8x15}
      - {series: 'oakum_spill_processes{pod="roomy", state="ready"}', values: 1x15}
      - {series: 'oakum_spill_limit_bytes{pod="roomy"}', values: 4e9x15}
      - {series: 'oakum_spill_file_bytes{pod="roomy"}', values: 0+6e6x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="filling"}', values: 1e5x15}
      - {series: 'oakum_cgroup_limit_bytes{pod="filling"}', values: 1e9x15}
      - {series: 'oakum_footprint_bytes{pod="filling"}', values: 8.8e8x15}
      - {series: 'oakum_spill_processes{pod="filling", state="ready"}', values: 1x15}
      - {series: 'oakum_spill_limit_bytes{pod="filling"}', values: 4e9x15}
      - {series: 'oakum_spill_file_bytes{pod="filling"}', values: 3.85e9+6e6x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="full-disk"}', values: 1e5x15}
      - {series: 'oakum_cgroup_limit_bytes{pod="full-disk"}', values: 1e9x15}
      - {series: 'oakum_footprint_bytes{pod="full-disk"}', values: 7.9e8+6e6x15}
      - {series: 'oakum_spill_processes{pod="full-disk", state="disk_full"}', values: 1x15}
      - {series: 'oakum_spill_limit_bytes{pod="full-disk"}', values: 4e9x15}
      - {series: 'oakum_spill_file_bytes{pod="full-disk"}', values: 0x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="observed"}', values: 1e5x15}
      - {series: 'oakum_cgroup_limit_bytes{pod="observed"}', values: 1e9x15}
      - {series: 'oakum_footprint_bytes{pod="observed"}', values: 7.9e8+6e6x15}
      - {series: 'oakum_spill_processes{pod="observed", state="observing"}', values: 1x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="unspillable"}', values: 1e5x15}
      - {series: 'oakum_cgroup_limit_bytes{pod="unspillable"}', values: 1e9x15}
      - {series: 'oakum_footprint_bytes{pod="unspillable"}', values: 7.9e8+6e6x15}
      - {series: 'oakum_memory_target_bytes{pod="unspillable"}', values: 8e8x15}
      - {series: 'oakum_spill_processes{pod="unspillable", state="ready"}', values: 1x15}
      - {series: 'oakum_spill_limit_bytes{pod="unspillable"}', values: 4e9x15}
      - {series: 'oakum_spill_file_bytes{pod="unspillable"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumExhaustionSoon, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumExhaustionSoon
        exp_alerts:
          - exp_labels: {severity: critical, pod: filling}
            exp_annotations:
              <<: &exhaustion
                summary: A leak will exhaust a container's memory within an hour.
                runbook: docs/alerts.md#oakumexhaustionsoon
              description: /filling () will reach its memory limit in about 30m 0s.
          - exp_labels: {severity: critical, pod: full-disk}
            exp_annotations: {<<: *exhaustion, description: /full-disk () will reach its memory limit in about 20m 0s.}
          - exp_labels: {severity: critical, pod: observed}
            exp_annotations: {<<: *exhaustion, description: /observed () will reach its memory limit in about 20m 0s.}
          - exp_labels: {severity: critical, pod: unspillable}
            exp_annotations: {<<: *exhaustion, description: /unspillable () will reach its memory limit in about 20m 0s.}
