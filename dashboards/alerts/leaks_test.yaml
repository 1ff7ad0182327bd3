# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a lasting leak alerts although it is all spilled, through a gap and a change of agent
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", pod="web", container="app", instance="old"}', values: 2048x9 0 2048x9 stale}
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", pod="web", container="app", instance="new"}', values: _x21 2048x20}
      - {series: 'oakum_spilled_bytes{namespace="shop", pod="web", container="app", instance="old"}', values: 0+122880x20}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", pod="web", container="app", instance="new"}', values: _x21 2e6x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: OakumLeakGrowing, exp_alerts: []}
      - eval_time: 31m
        alertname: OakumLeakGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: web, container: app}
            exp_annotations:
              summary: A container keeps leaking memory.
              description: shop/web (app) leaks 2kiB a second.
              command: kubectl oakum leaks pod/web -n shop -c app
              runbook: docs/alerts.md#oakumleakgrowing

  - name: steady, warming and bursty containers never alert, even with little room
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{pod="steady"}', values: 0x60}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="warming"}', values: 1e6x20 0x40}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="loading"}', values: 1e7x5 0x55}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="bursty"}', values: 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x15}
      - {series: 'oakum_leak_growth_bytes_per_second{pod="trickle"}', values: 100x60}
      - {series: 'oakum_exhaustion_seconds{pod="loading"}', values: 60-10x5 stale}
      - {series: 'oakum_exhaustion_seconds{pod="bursty"}', values: _x4 9 stale _x3 9 stale _x3 9 stale _x3 9 stale _x3 9 stale _x3 9 stale}
      - {series: 'oakum_exhaustion_limit_bytes{pod="loading", source="cgroup"}', values: 1e9x60}
      - {series: 'oakum_exhaustion_limit_bytes{pod="bursty", source="cgroup"}', values: 1e9x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: OakumLeakGrowing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count_over_time(ALERTS{alertstate="firing", pod!=""}[1h])', exp_samples: []}

  - name: exhaustion goes by the forecast as it is, through a gap, and only towards a limit that kills
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", pod="web", container="app"}', values: 1e5x7 0 1e5x7}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", pod="web", container="app"}', values: 2700-60x7 stale 2160-60x7}
      - {series: 'oakum_exhaustion_limit_bytes{namespace="shop", pod="web", container="app", source="cgroup"}', values: 1e9x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="tolerated"}', values: 1e5x15}
      - {series: 'oakum_exhaustion_seconds{pod="tolerated"}', values: 40000-60x15}
      - {series: 'oakum_exhaustion_without_oakum_seconds{pod="tolerated"}', values: 0x15}
      - {series: 'oakum_exhaustion_limit_bytes{pod="tolerated", source="cgroup"}', values: 1e9x15}

      - {series: 'oakum_leak_growth_bytes_per_second{pod="unlimited"}', values: 1e5x15}
      - {series: 'oakum_exhaustion_seconds{pod="unlimited"}', values: 0x15}
      - {series: 'oakum_exhaustion_limit_bytes{pod="unlimited", source="target"}', values: 1e9x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumExhaustionSoon, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumExhaustionSoon
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: web, container: app}
            exp_annotations:
              summary: A leak will exhaust a container's memory within an hour.
              description: shop/web (app) will reach its memory limit in about 30m 0s.
              command: kubectl oakum leaks pod/web -n shop -c app
              runbook: docs/alerts.md#oakumexhaustionsoon
