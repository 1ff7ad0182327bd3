# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a spill file alerts above four fifths of its cap
    interval: 1m
    input_series:
      - {series: 'oakum_spill_file_bytes{namespace="shop", workload="web", container="app"}', values: 900x15}
      - {series: 'oakum_spill_limit_bytes{namespace="shop", workload="web", container="app"}', values: 1000x15}
      - {series: 'oakum_spill_file_bytes{workload="below"}', values: 790x15}
      - {series: 'oakum_spill_limit_bytes{workload="below"}', values: 1000x15}
      - {series: 'oakum_spill_file_bytes{workload="uncapped"}', values: 1e12x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumSpillNearCap, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumSpillNearCap
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app}
            exp_annotations:
              summary: A container has nearly used up its spill space.
              description: shop/web (app) has used 90% of its spill cap.
              runbook_url: docs/alerts.md#oakumspillnearcap

  - name: spilling that stays off alerts, unless it was turned off or nobody can turn it on
    interval: 1m
    input_series:
      - {series: 'oakum_spill_processes{namespace="shop", workload="web", container="app", state="disk_full"}', values: 1x15}
      - {series: 'oakum_spill_processes{workload="fine", state="ready"}', values: 1x15}
      - {series: 'oakum_spill_processes{namespace="shop", workload="plain", container="app", state="no_encryption"}', values: 1x15}
      - {series: 'oakum_spill_processes{workload="observed", state="observing"}', values: 1x15}
      - {series: 'oakum_spill_processes{workload="with-cgo", state="inline_calls"}', values: 1x15}
      - {series: 'oakum_spill_processes{workload="sshd", state="sandboxed"}', values: 1x15}
      - {series: 'oakum_spill_processes{workload="hiccup", state="disk_slow"}', values: 1x7 stale 1x6}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumSpillStopped, exp_alerts: []}
      - eval_time: 15m
        alertname: OakumSpillStopped
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app, state: disk_full}
            exp_annotations:
              summary: A container cannot spill, so its leaks grow in RAM.
              description: 'shop/web (app) cannot spill: disk_full.'
              runbook_url: docs/alerts.md#oakumspillstopped
          - exp_labels: {severity: warning, namespace: shop, workload: plain, container: app, state: no_encryption}
            exp_annotations:
              summary: A container cannot spill, so its leaks grow in RAM.
              description: 'shop/plain (app) cannot spill: no_encryption.'
              runbook_url: docs/alerts.md#oakumspillstopped

  - name: lasting faults from disk alert, but not ageing on many cores or one scan
    interval: 1m
    input_series:
      - {series: 'oakum_fault_cost_seconds_total{namespace="shop", workload="web", container="app"}', values: 0+3x20}
      - {series: 'oakum_spill_faults_total{namespace="shop", workload="web", container="app"}', values: 0+60000x20}
      - {series: 'oakum_fault_cost_seconds_total{workload="many-cores"}', values: 0+6x20}
      - {series: 'oakum_spill_faults_total{workload="many-cores"}', values: 0+60x20}
      - {series: 'oakum_fault_cost_seconds_total{workload="one-scan"}', values: 0+30x5 150x15}
      - {series: 'oakum_spill_faults_total{workload="one-scan"}', values: 0+6e5x5 3e6x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: OakumFaultOverheadHigh, exp_alerts: []}
      - eval_time: 20m
        alertname: OakumFaultOverheadHigh
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app}
            exp_annotations:
              summary: A container keeps waiting for memory that was spilled.
              description: shop/web (app) loses about 5% of a core to page faults.
              runbook_url: docs/alerts.md#oakumfaultoverheadhigh

  - name: measured time overrules the estimate, but the program's own files and its heap's growth do not count
    interval: 1m
    input_series:
      - {series: 'oakum_page_fault_seconds_total{workload="slow-disk", kind="major"}', values: 0+12x20}
      - {series: 'oakum_fault_cost_seconds_total{workload="slow-disk"}', values: 0+0.06x20}
      - {series: 'oakum_spill_faults_total{workload="slow-disk"}', values: 0+1200x20}
      - {series: 'oakum_page_fault_seconds_total{workload="fast-disk", kind="major"}', values: 0+0.3x20}
      - {series: 'oakum_page_fault_seconds_total{workload="fast-disk", kind="anonymous"}', values: 0+30x20}
      - {series: 'oakum_fault_cost_seconds_total{workload="fast-disk"}', values: 0+0.9x20}
      - {series: 'oakum_spill_faults_total{workload="fast-disk"}', values: 0+18000x20}
      - {series: 'oakum_page_fault_seconds_total{workload="database", kind="major"}', values: 0+30x20}
      - {series: 'oakum_spill_faults_total{workload="database"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: OakumFaultOverheadHigh
        exp_alerts:
          - exp_labels: {severity: warning, workload: slow-disk}
            exp_annotations:
              summary: A container keeps waiting for memory that was spilled.
              description: /slow-disk () loses about 20% of a core to page faults.
              runbook_url: docs/alerts.md#oakumfaultoverheadhigh

  - name: fragmentation alerts only when it is large and keeps rising
    interval: 1m
    input_series:
      - {series: 'oakum_fragmentation_bytes{namespace="shop", workload="web", container="app"}', values: 2.8e8+1e6x120}
      - {series: 'oakum_footprint_bytes{namespace="shop", workload="web", container="app"}', values: 1e9x120}
      - {series: 'oakum_fragmentation_bytes{workload="level"}', values: 5e8x120}
      - {series: 'oakum_footprint_bytes{workload="level"}', values: 1e9x120}
      - {series: 'oakum_fragmentation_bytes{workload="one-step"}', values: 3e8x20 6e8x100}
      - {series: 'oakum_footprint_bytes{workload="one-step"}', values: 1e9x120}
      - {series: 'oakum_fragmentation_bytes{workload="small-share"}', values: 2.8e8+1e6x120}
      - {series: 'oakum_footprint_bytes{workload="small-share"}', values: 1e10x120}
      - {series: 'oakum_fragmentation_bytes{workload="few-bytes"}', values: 3e7+2e5x120}
      - {series: 'oakum_footprint_bytes{workload="few-bytes"}', values: 1e8x120}
    alert_rule_test:
      - {eval_time: 1h, alertname: OakumFragmentationRising, exp_alerts: []}
      - eval_time: 2h
        alertname: OakumFragmentationRising
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app}
            exp_annotations:
              summary: A container's heap is fragmented, and getting worse.
              description: Fragmentation is 40% of the footprint of shop/web (app), and rising.
              runbook_url: docs/alerts.md#oakumfragmentationrising
    promql_expr_test:
      - {eval_time: 2h, expr: 'count_over_time(ALERTS{alertstate="firing", workload!~"web|"}[2h])', exp_samples: []}
