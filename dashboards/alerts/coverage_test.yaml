# For `promtool test rules`. Series have one point a minute.
rule_files: [../../charts/oakum/monitoring/rules.yaml]
tests:
  - name: a workload that ignores the allocator alerts once, and one that is small, stopped, left out or static does not
    interval: 1m
    input_series:
      - {series: 'oakum_container_state{namespace="shop", workload="web", pod="web-0", container="app", state="inactive", reason="library_not_loaded"}', values: 1x20}
      - {series: 'oakum_container_state{namespace="shop", workload="web", pod="web-1", container="app", state="inactive", reason="library_not_loaded"}', values: 1x20}
      - {series: 'oakum_container_state{namespace="shop", workload="db", container="app", state="unknown", reason="stats_unreadable"}', values: 1x20}
      - {series: 'oakum_container_state{workload="go", state="inactive", reason="static_binary"}', values: 1x20}
      - {series: 'oakum_container_state{workload="redis", state="inactive", reason="own_allocator"}', values: 1x20}
      - {series: 'oakum_container_state{workload="small", state="active", reason="small_heap"}', values: 1x20}
      - {series: 'oakum_container_state{workload="waiting", state="inactive", reason="not_running"}', values: 1x20}
      - {series: 'oakum_container_state{workload="proxy", state="skipped", reason="not_selected"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OakumInjectedButInactive, exp_alerts: []}
      - eval_time: 20m
        alertname: OakumInjectedButInactive
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, container: app, reason: library_not_loaded}
            exp_annotations:
              <<: &inactive
                summary: A container was given the allocator, but is not seen to use it.
                runbook_url: docs/alerts.md#oakuminjectedbutinactive
              description: 'Leaks in shop/web (app) would go unreported: library_not_loaded.'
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
                runbook_url: docs/alerts.md#oakumagentdown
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
              runbook_url: docs/alerts.md#oakumagentsabsent

  - name: a kill switch alerts after a day, and the fleet's only once
    interval: 4m
    input_series:
      - {series: 'oakum_container_kill_switch{cluster="a", namespace="shop", workload="web", pod="web-0"}', values: 1x400}
      - {series: 'oakum_container_kill_switch{cluster="a", namespace="shop", workload="lifted"}', values: 1x100 0x300}
      - {series: 'oakum_agent_fleet_kill_switch{cluster="a"}', values: 0x400}
      - {series: 'oakum_container_kill_switch{cluster="b", namespace="shop", workload="web"}', values: 1x400}
      - {series: 'oakum_agent_fleet_kill_switch{cluster="b"}', values: 1x400}
    alert_rule_test:
      - {eval_time: 23h, alertname: OakumKillSwitchOn, exp_alerts: []}
      - eval_time: 25h
        alertname: OakumKillSwitchOn
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a, namespace: shop, workload: web}
            exp_annotations:
              <<: &switch
                summary: A kill switch has been on for a day, so leaks are not spilled.
                runbook_url: docs/alerts.md#oakumkillswitchon
              description: The kill switch of shop/web is still on.
          - exp_labels: {severity: warning, cluster: b}
            exp_annotations: {<<: *switch, description: The kill switch of the whole fleet is still on.}

  - name: the webhook alerts if it errs, is passed over or has no replica left, and not while one answers
    interval: 1m
    input_series:
      - {series: 'oakum_injector_admissions_total{cluster="errs", result="error"}', values: 0+1x20}
      - {series: 'apiserver_admission_webhook_fail_open_count{cluster="unreachable", name="pod.inject.oakum.io"}', values: 0+1x20}
      - {series: 'up{cluster="down", job="oakum-system/oakum-injector"}', values: 0x20}
      - {series: 'up{cluster="well", job="oakum-injector", instance="a"}', values: 0x20}
      - {series: 'up{cluster="well", job="oakum-injector", instance="b"}', values: 1x20}
      - {series: 'apiserver_admission_webhook_fail_open_count{cluster="well", name="mesh.example.com"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: OakumWebhookFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: OakumWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: errs}
            exp_annotations: &webhook
              summary: The webhook is failing, so new pods start without the allocator.
              description: No injector answers, or pods that opted in were admitted without being injected.
              runbook_url: docs/alerts.md#oakumwebhookfailing
          - {exp_labels: {severity: warning, cluster: unreachable}, exp_annotations: *webhook}
          - {exp_labels: {severity: warning, cluster: down}, exp_annotations: *webhook}

  - name: a certificate alerts in its last week
    interval: 1m
    input_series:
      - {series: oakum_injector_certificate_expiry_timestamp_seconds, values: 606600x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: OakumCertificateExpiring, exp_alerts: []}
      - eval_time: 50m
        alertname: OakumCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The webhook's certificate is missing, or expires within a week.
              description: Without a certificate, new pods start without the allocator.
              runbook_url: docs/alerts.md#oakumcertificateexpiring
