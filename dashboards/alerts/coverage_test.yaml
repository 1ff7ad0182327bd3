# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a workload that ignores the allocator alerts once, and one that is small, stopped or left out does not
    interval: 1m
    input_series:
      - {series: 'oakum_container_state{namespace="shop", workload="web", pod="web-0", container="app", state="inactive", reason="static_binary"}', values: 1x20}
      - {series: 'oakum_container_state{namespace="shop", workload="web", pod="web-1", container="app", state="inactive", reason="static_binary"}', values: 1x20}
      - {series: 'oakum_container_state{namespace="shop", workload="db", container="app", state="unknown", reason="stats_unreadable"}', values: 1x20}
      - {series: 'oakum_container_state{workload="small", state="active", reason="small_heap"}', values: 1x20}
      - {series: 'oakum_container_state{workload="waiting", state="inactive", reason="not_running"}', values: 1x20}
      - {series: 'oakum_container_state{workload="proxy", state="skipped", reason="not_selected"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OakumInjectedButInactive, exp_alerts: []}
      - eval_time: 20m
        alertname: OakumInjectedButInactive
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app, reason: static_binary}
            exp_annotations:
              <<: &inactive
                summary: A container was given the allocator, but is not seen to use it.
                runbook: docs/alerts.md#oakuminjectedbutinactive
              description: 'Leaks in shop/web (app) would go unreported: static_binary.'
          - exp_labels: {severity: warning, namespace: shop, workload: db, container: app, reason: stats_unreadable}
            exp_annotations: {<<: *inactive, description: 'Leaks in shop/db (app) would go unreported: stats_unreadable.'}

  - name: an agent alerts if it died, never started or is stuck, and other targets do not
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="died"}', values: 1 0x20}
      - {series: 'oakum_agent_build_info{job="pods", instance="died"}', values: 1 stale}
      - {series: 'up{job="oakum-system/oakum-agent", instance="never-started"}', values: 0x20}
      - {series: 'oakum_agent_last_read_timestamp_seconds{job="pods", instance="stuck"}', values: 0x20}
      - {series: 'up{job="pods", instance="well"}', values: 1x20}
      - {series: 'oakum_agent_build_info{job="pods", instance="well"}', values: 1x20}
      - {series: 'oakum_agent_last_read_timestamp_seconds{job="pods", instance="well"}', values: 0+60x20}
      - {series: 'up{job="oakum-agent", instance="restarted"}', values: 1x14 0x3 1x2}
      - {series: 'up{job="pods", instance="not-an-agent"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumAgentDown, exp_alerts: []}
      - {eval_time: 20m, alertname: OakumAgentsAbsent, exp_alerts: []}
      - eval_time: 18m
        alertname: OakumAgentDown
        exp_alerts:
          - exp_labels: {severity: warning, job: pods, instance: died}
            exp_annotations:
              <<: &down
                summary: An agent is down or stuck, so its pods' leaks raise no alert.
                runbook: docs/alerts.md#oakumagentdown
              description: The agent at died does not answer, or has stopped reading its pods.
          - exp_labels: {severity: warning, job: oakum-system/oakum-agent, instance: never-started}
            exp_annotations: {<<: *down, description: 'The agent at never-started does not answer, or has stopped reading its pods.'}
          - exp_labels: {severity: warning, job: pods, instance: stuck}
            exp_annotations: {<<: *down, description: 'The agent at stuck does not answer, or has stopped reading its pods.'}

  - name: losing every agent's series alerts
    interval: 1m
    input_series:
      - {series: oakum_agent_build_info, values: 1 stale}
    alert_rule_test:
      - eval_time: 20m
        alertname: OakumAgentsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No agent is being scraped, so no leak raises an alert.
              description: Prometheus has no series from any oakum agent.
              runbook: docs/alerts.md#oakumagentsabsent
