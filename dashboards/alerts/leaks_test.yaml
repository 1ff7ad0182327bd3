# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a lasting leak alerts although it is all spilled, through a gap and a change of agent
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app", instance="old"}', values: 2048x9 0 2048x9 stale}
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app", instance="new"}', values: _x21 2048x20}
      - {series: 'oakum_spilled_bytes{namespace="shop", workload_kind="Deployment", workload="web", container="app", instance="old"}', values: 0+122880x20}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", workload_kind="Deployment", workload="web", container="app", instance="new"}', values: _x21 2e6x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: OakumLeakGrowing, exp_alerts: []}
      - eval_time: 31m
        alertname: OakumLeakGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_kind: Deployment, workload: web, container: app}
            exp_annotations:
              summary: A container keeps leaking memory.
              description: shop/web (app) leaks 2kiB a second.
              command: kubectl oakum leaks deployment/web -n shop -c app
              runbook_url: docs/alerts.md#oakumleakgrowing

  - name: steady, warming and bursty containers never alert, even with little room
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{workload="steady"}', values: 0x60}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="warming"}', values: 1e6x20 0x40}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="loading"}', values: 1e7x5 0x55}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="bursty"}', values: 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x3 1e7 0x15}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="trickle"}', values: 100x60}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="vast"}', values: 50000x60}
      - {series: 'oakum_exhaustion_limit_bytes{workload="vast", source="cgroup"}', values: 64e9x60}
      - {series: 'oakum_memory_growth_bytes_per_second{workload="creeping"}', values: 5000x60}
      - {series: 'oakum_exhaustion_limit_bytes{workload="creeping", source="cgroup"}', values: 1e9x60}
      - {series: 'oakum_memory_growth_bytes_per_second{workload="starting"}', values: 3e6x3 0x57}
      - {series: 'oakum_exhaustion_seconds{workload="starting"}', values: 300-60x3 stale}
      - {series: 'oakum_exhaustion_limit_bytes{workload="starting", source="cgroup"}', values: 1e9x60}
      # A burst shortens the forecast, though 800 MB are still free.
      - {series: 'oakum_memory_growth_bytes_per_second{workload="jolted"}', values: 2e5x19 8e5 2e5x5 0x33}
      - {series: 'oakum_exhaustion_seconds{workload="jolted"}', values: 4000x19 1000 stale}
      - {series: 'oakum_exhaustion_limit_bytes{workload="jolted", source="cgroup"}', values: 1e9x60}
      - {series: 'oakum_exhaustion_seconds{workload="loading"}', values: 60-10x5 stale}
      - {series: 'oakum_exhaustion_seconds{workload="bursty"}', values: _x4 9 stale _x3 9 stale _x3 9 stale _x3 9 stale _x3 9 stale _x3 9 stale}
      - {series: 'oakum_exhaustion_limit_bytes{workload="loading", source="cgroup"}', values: 1e9x60}
      - {series: 'oakum_exhaustion_limit_bytes{workload="bursty", source="cgroup"}', values: 1e9x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: OakumLeakGrowing, exp_alerts: []}
      - {eval_time: 1h, alertname: OakumMemoryGrowing, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count_over_time(ALERTS{alertstate="firing", workload!=""}[1h])', exp_samples: []}

  - name: exhaustion goes by the forecast as it is, through a gap, and only towards a limit that kills
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app"}', values: 1e5x7 0 1e5x7}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", workload_kind="Deployment", workload="web", container="app"}', values: 2700-60x7 stale 2160-60x7}
      - {series: 'oakum_exhaustion_limit_bytes{namespace="shop", workload_kind="Deployment", workload="web", container="app", source="cgroup"}', values: 1e9x15}

      - {series: 'oakum_leak_growth_bytes_per_second{workload="tolerated"}', values: 1e5x15}
      - {series: 'oakum_exhaustion_seconds{workload="tolerated"}', values: 40000-60x15}
      - {series: 'oakum_exhaustion_without_oakum_seconds{workload="tolerated"}', values: 0x15}
      - {series: 'oakum_exhaustion_limit_bytes{workload="tolerated", source="cgroup"}', values: 1e9x15}

      - {series: 'oakum_leak_growth_bytes_per_second{workload="unlimited"}', values: 1e5x15}
      - {series: 'oakum_exhaustion_seconds{workload="unlimited"}', values: 0x15}
      - {series: 'oakum_exhaustion_limit_bytes{workload="unlimited", source="target"}', values: 1e9x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumExhaustionSoon, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumExhaustionSoon
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, workload_kind: Deployment, workload: web, container: app}
            exp_annotations:
              summary: A container will be OOM-killed within an hour.
              description: shop/web (app) will reach its memory limit in about 30m 0s.
              command: kubectl oakum why deployment/web -n shop -c app
              runbook_url: docs/alerts.md#oakumexhaustionsoon

  - name: one short forecast, as a collector ends the growth, pages nobody
    interval: 1m
    input_series:
      - {series: 'oakum_leak_growth_bytes_per_second{workload="collected"}', values: 1e5x15 0x10}
      - {series: 'oakum_exhaustion_seconds{workload="collected"}', values: 8000-60x15 3000 stale}
      - {series: 'oakum_exhaustion_limit_bytes{workload="collected", source="cgroup"}', values: 1e9x25}
    alert_rule_test:
      - {eval_time: 17m, alertname: OakumExhaustionSoon, exp_alerts: []}

  - name: growth with no site raises one alert for all pods, and pages once the limit is half full
    interval: 1m
    input_series:
      - {series: 'oakum_memory_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app", pod="a"}', values: 204800x70}
      - {series: 'oakum_memory_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app", pod="b"}', values: 102400x70}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", workload_kind="Deployment", workload="web", container="app", pod="a"}', values: 4800-60x70}
      - {series: 'oakum_exhaustion_limit_bytes{namespace="shop", workload_kind="Deployment", workload="web", container="app", pod="a", source="cgroup"}', values: 1e9x70}
      - {series: 'oakum_memory_growth_bytes_per_second{workload="named"}', values: 1e5x70}
      - {series: 'oakum_leak_growth_bytes_per_second{workload="named"}', values: 9e4x70}
      - {series: 'oakum_memory_growth_bytes_per_second{workload="fragmenting"}', values: 1e5x70}
      - {series: 'oakum_fragmentation_bytes{workload="fragmenting"}', values: 0+5e6x70}
      - {series: 'oakum_fragmentation_bytes{namespace="shop", workload_kind="Deployment", workload="web", container="app", pod="a"}', values: 5e8+1e6x70}
    alert_rule_test:
      - {eval_time: 35m, alertname: OakumExhaustionSoon, exp_alerts: []}
      - eval_time: 35m
        alertname: OakumMemoryGrowing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_kind: Deployment, workload: web, container: app}
            exp_annotations:
              summary: A container's memory keeps growing, and no site can be named.
              description: shop/web (app) grows by 200kiB a second.
              command: kubectl oakum why deployment/web -n shop -c app
              runbook_url: docs/alerts.md#oakummemorygrowing
    promql_expr_test:
      - {eval_time: 42m, expr: 'count(ALERTS{alertname="OakumExhaustionSoon", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: a leak that kills in eight minutes pages before it does, and its kill alerts with its cause for an hour
    interval: 30s
    input_series:
      - {series: 'oakum_memory_growth_bytes_per_second{namespace="shop", workload_kind="Deployment", workload="web", container="app"}', values: _ 2e6x14 stale}
      - {series: 'oakum_exhaustion_seconds{namespace="shop", workload_kind="Deployment", workload="web", container="app"}', values: _ 450-30x14 stale}
      - {series: 'oakum_exhaustion_limit_bytes{namespace="shop", workload_kind="Deployment", workload="web", container="app", source="cgroup"}', values: 1e9x150}
      - {series: 'oakum_container_oom_kill_timestamp_seconds{namespace="shop", workload_kind="Deployment", workload="web", container="app", cause="leak"}', values: _x16 480x140}
    alert_rule_test:
      - {eval_time: 7m, alertname: OakumOOMKilled, exp_alerts: []}
      - eval_time: 9m
        alertname: OakumOOMKilled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_kind: Deployment, workload: web, container: app, cause: leak}
            exp_annotations:
              summary: A container was OOM-killed.
              description: 'shop/web (app) was OOM-killed within the last hour. The cause: leak.'
              command: kubectl oakum why deployment/web -n shop -c app --previous
              runbook_url: docs/alerts.md#oakumoomkilled
      - {eval_time: 69m, alertname: OakumOOMKilled, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count(ALERTS{alertname="OakumExhaustionSoon", alertstate="firing"})', exp_samples: [{value: 1}]}
