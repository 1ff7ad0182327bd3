# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a double free alerts for an hour, even one from before the first scrape
    interval: 1m
    input_series:
      - {series: 'oakum_double_frees_total{namespace="shop", workload="web", container="app"}', values: 0x70 2x100}
      - {series: 'oakum_double_frees_total{namespace="shop", workload="early", container="app"}', values: 1x170}
      - {series: 'oakum_double_frees_total{workload="sound"}', values: 0x170}
    alert_rule_test:
      - eval_time: 5m
        alertname: OakumDoubleFree
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: early, container: app}
            exp_annotations:
              summary: A container frees the same memory twice.
              description: Quarantine caught a double free in shop/early (app) within the last hour.
              runbook_url: docs/alerts.md#oakumdoublefree
      - {eval_time: 65m, alertname: OakumDoubleFree, exp_alerts: []}
      - eval_time: 75m
        alertname: OakumDoubleFree
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app}
            exp_annotations:
              summary: A container frees the same memory twice.
              description: Quarantine caught a double free in shop/web (app) within the last hour.
              runbook_url: docs/alerts.md#oakumdoublefree
      - {eval_time: 140m, alertname: OakumDoubleFree, exp_alerts: []}

  - name: a quarantine that keeps overflowing alerts, even between readings, but not one that did so once
    interval: 1m
    input_series:
      - {series: 'oakum_quarantine_processes{namespace="shop", workload="web", container="app", state="overflowing"}', values: 1x20}
      - {series: 'oakum_quarantine_processes{namespace="shop", workload="bursty", container="app", state="protecting"}', values: 1x20}
      - {series: 'oakum_released_unchecked_bytes_total{namespace="shop", workload="bursty", container="app"}', values: 0+1e6x20}
      - {series: 'oakum_quarantine_processes{workload="once", state="protecting"}', values: 1x20}
      - {series: 'oakum_released_unchecked_bytes_total{workload="once"}', values: 0 0 1e9x18}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumQuarantineNotProtecting, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumQuarantineNotProtecting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app}
            exp_annotations:
              summary: A container's quarantine no longer protects it from use after free.
              description: shop/web (app) reuses freed memory without checking for pointers to it.
              runbook_url: docs/alerts.md#oakumquarantinenotprotecting
          - exp_labels: {severity: warning, namespace: shop, workload: bursty, container: app}
            exp_annotations:
              summary: A container's quarantine no longer protects it from use after free.
              description: shop/bursty (app) reuses freed memory without checking for pointers to it.
              runbook_url: docs/alerts.md#oakumquarantinenotprotecting
