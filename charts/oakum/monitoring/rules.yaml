# oakum's alerts, for Prometheus's rule_files. The chart ships the same as a PrometheusRule.
# Results are grouped by workload, so that fifty pods raise one alert, which outlasts each of them.
groups:
  - name: oakum-containers
    rules:
      # The median rides out short gaps in detection, and ignores short bursts of growth. A leak that
      # would need over a week to fill its limit is no news.
      - alert: OakumLeakGrowing
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m]) > 1024
            unless ignoring (source) oakum_exhaustion_limit_bytes / (7 * 86400)
              > ignoring (source) quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m])
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A container keeps leaking memory.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) leaks
            {{ $value | humanize1024 }}B a second.
          command: kubectl oakum leaks {{ $labels.workload_kind | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }} -c {{ $labels.container }}
          runbook_url: docs/alerts.md#oakumleakgrowing

      # Caches and runtimes creep for hours after a start, so growth with no site must fill the limit
      # within a day. With no limit, it must add about 1 GiB a day. Fragmentation has its own alert.
      - alert: OakumMemoryGrowing
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            (
              quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m])
                > ignoring (source) oakum_exhaustion_limit_bytes / 86400
              or quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m]) > 12 * 1024
                unless ignoring (source) oakum_exhaustion_limit_bytes
            )
            unless 2 * quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m])
              > quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m])
            unless 2 * deriv(oakum_fragmentation_bytes[5m])
              > quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m])
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A container's memory keeps growing, and no site can be named.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) grows by
            {{ $value | humanize1024 }}B a second.
          command: kubectl oakum why {{ $labels.workload_kind | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }} -c {{ $labels.container }}
          runbook_url: docs/alerts.md#oakummemorygrowing

      # The agent's forecast as things are, so spill space counts. It is absent during a gap in
      # detection, hence the last value. The median must agree, since the last before a gap is the least sure.
      # Nothing is killed at a target, so only a cgroup's limit counts.
      # The less time is left, the less this waits. A start-up grows too, so without a leaking site
      # the limit must be half full. Growth that has only just begun must have filled three quarters of
      # it, or be a leak that is already spilling.
      - alert: OakumExhaustionSoon
        expr: |
          min by (cluster, namespace, workload, workload_kind, container) (
            (
              last_over_time(oakum_exhaustion_seconds[5m]) < 3600
              and quantile_over_time(0.5, oakum_exhaustion_seconds[5m]) < 3600
              and (
                quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m]) > 0
                  and quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m] offset 9m) > 0
                or last_over_time((oakum_memory_growth_bytes_per_second * oakum_exhaustion_seconds)[5m:1m])
                    < ignoring (source) oakum_exhaustion_limit_bytes / 2
                  and quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m]) > 0
                  and quantile_over_time(0.5, oakum_memory_growth_bytes_per_second[5m] offset 9m) > 0
              )
              or oakum_exhaustion_seconds < 3600 / 6
              and (
                oakum_leak_growth_bytes_per_second > 0 and oakum_spill_file_bytes > 0
                or oakum_memory_growth_bytes_per_second * oakum_exhaustion_seconds
                  < ignoring (source) oakum_exhaustion_limit_bytes / 4
              )
            )
            and ignoring (source) last_over_time(oakum_exhaustion_limit_bytes{source="cgroup"}[5m])
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A container will be OOM-killed within an hour.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) will reach its memory
            limit in about {{ $value | humanizeDuration }}.
          command: kubectl oakum why {{ $labels.workload_kind | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }} -c {{ $labels.container }}
          runbook_url: docs/alerts.md#oakumexhaustionsoon

      # The kill is over, so this does not page.
      - alert: OakumOOMKilled
        expr: |
          count by (cluster, namespace, workload, workload_kind, container, cause) (
            time() - oakum_container_oom_kill_timestamp_seconds < 3600
          )
        labels:
          severity: warning
        annotations:
          summary: A container was OOM-killed.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) was OOM-killed within
            the last hour. The cause: {{ $labels.cause }}.
          command: kubectl oakum why {{ $labels.workload_kind | toLower }}/{{ $labels.workload }} -n {{ $labels.namespace }} -c {{ $labels.container }} --previous
          runbook_url: docs/alerts.md#oakumoomkilled

      - alert: OakumSpillNearCap
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            oakum_spill_file_bytes / oakum_spill_limit_bytes
          ) > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container has nearly used up its spill space.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) has used
            {{ $value | humanizePercentage }} of its spill cap.
          runbook_url: docs/alerts.md#oakumspillnearcap

      - alert: OakumSpillStopped
        expr: |
          max by (cluster, namespace, workload, workload_kind, container, state) (
            oakum_spill_processes{state!~"ready|observing|inline_calls|sandboxed"}
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container cannot spill, so its leaks grow in RAM.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) cannot spill:
            {{ $labels.state }}.
          runbook_url: docs/alerts.md#oakumspillstopped

      # The kernel's measure, where bpftrace runs, also catches a few faults on a slow disk. It includes
      # the program's own files, so spilled pages must be coming back too. Elsewhere the estimate serves.
      # Ageing may take 1% of each busy core by design, so that alone would accuse large processes.
      - alert: OakumFaultOverheadHigh
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            rate(oakum_page_fault_seconds_total{kind="major"}[5m])
              and ignoring (kind) rate(oakum_spill_faults_total[5m]) > 1
            or ignoring (kind) rate(oakum_fault_cost_seconds_total[5m])
              and rate(oakum_spill_faults_total[5m]) > 100
          ) > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A container keeps waiting for memory that was spilled.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) loses about
            {{ $value | humanizePercentage }} of a core to page faults.
          runbook_url: docs/alerts.md#oakumfaultoverheadhigh

      # One step lifts the floor for half an hour, which is too short to fire.
      - alert: OakumFragmentationRising
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            oakum_fragmentation_bytes / oakum_footprint_bytes > 0.25
            and oakum_fragmentation_bytes > 64 * 2^20
            and min_over_time(oakum_fragmentation_bytes[30m])
              > min_over_time(oakum_fragmentation_bytes[30m] offset 30m) + 4 * 2^20
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A container's heap is fragmented, and getting worse.
          description: >-
            Fragmentation is {{ $value | humanizePercentage }} of the footprint of
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}), and rising.
          runbook_url: docs/alerts.md#oakumfragmentationrising

      # A series that is new and above 0 has had its increase before the first scrape.
      - alert: OakumDoubleFree
        expr: |
          max by (cluster, namespace, workload, workload_kind, container) (
            increase(oakum_double_frees_total[1h]) > 0
            or (oakum_double_frees_total > 0 unless oakum_double_frees_total offset 1h)
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A container frees the same memory twice.
          description: >-
            Quarantine caught a double free in {{ $labels.namespace }}/{{ $labels.workload }}
            ({{ $labels.container }}) within the last hour.
          runbook_url: docs/alerts.md#oakumdoublefree

      # The counter also catches overflows that begin and end between two readings.
      - alert: OakumQuarantineNotProtecting
        expr: |
          count by (cluster, namespace, workload, workload_kind, container) (
            oakum_quarantine_processes{state="overflowing"} > 0
            or rate(oakum_released_unchecked_bytes_total[5m]) > 0
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container's quarantine no longer protects it from use after free.
          description: >-
            {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) reuses freed memory
            without checking for pointers to it.
          runbook_url: docs/alerts.md#oakumquarantinenotprotecting

      # Nobody can preload a static or setuid program, or one with an allocator of its own.
      - alert: OakumInjectedButInactive
        expr: |
          count by (cluster, namespace, workload, workload_kind, container, reason) (
            oakum_container_state{state=~"inactive|unknown", reason!~"not_running|static_binary|setuid_binary|own_allocator"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A container was given the allocator, but is not seen to use it.
          description: >-
            Leaks in {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) would go
            unreported: {{ $labels.reason }}.
          runbook_url: docs/alerts.md#oakuminjectedbutinactive

      # Under the fleet's switch, every container has its own on too.
      - alert: OakumKillSwitchOn
        expr: |
          count by (cluster) (oakum_agent_fleet_kill_switch == 1)
          or count by (cluster, namespace, workload, workload_kind) (oakum_container_kill_switch == 1)
            unless on (cluster) oakum_agent_fleet_kill_switch == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: A kill switch has been on for a day, so leaks are not spilled.
          description: >-
            The kill switch of {{ if $labels.workload }}{{ $labels.namespace }}/{{ $labels.workload }}{{ else }}the whole fleet{{ end }}
            is still on.
          runbook_url: docs/alerts.md#oakumkillswitchon

  - name: oakum-agents
    rules:
      # The API server lets a pod through when the webhook fails, so nothing else would show it. Only its
      # own count, where that is scraped, sees a call that never arrived.
      - alert: OakumWebhookFailing
        expr: |
          count by (cluster) (
            increase(oakum_injector_admissions_total{result="error"}[15m]) > 0
            or increase(apiserver_admission_webhook_fail_open_count{name=~".*inject[.]oakum[.]io"}[15m]) > 0
            or max by (cluster) (
              up{job=~"(.*/)?oakum-injector"}
              or up and on (cluster, job, instance) last_over_time(oakum_injector_admissions_total[1d])
            ) == 0
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The webhook is failing, so new pods start without the allocator.
          description: No injector answers, or pods that opted in were admitted without being injected.
          runbook_url: docs/alerts.md#oakumwebhookfailing

      # Renewal comes long before this. An injector with no certificate gives 0.
      - alert: OakumCertificateExpiring
        expr: min by (cluster) (oakum_injector_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The webhook's certificate is missing, or expires within a week.
          description: Without a certificate, new pods start without the allocator.
          runbook_url: docs/alerts.md#oakumcertificateexpiring

      # A target is an agent if its job says so, or if it has answered as one.
      - alert: OakumAgentDown
        expr: |
          count by (cluster, job, instance, namespace, pod) (
            up{job=~"(.*/)?oakum-agent"} == 0
            or (up == 0 and on (cluster, job, instance) last_over_time(oakum_agent_build_info[1d]))
            or time() - oakum_agent_last_read_timestamp_seconds > 300
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An agent is down or stuck, so its pods' leaks raise no alert.
          description: The agent at {{ $labels.instance }} does not answer, or has stopped reading its pods.
          runbook_url: docs/alerts.md#oakumagentdown

      - alert: OakumAgentsAbsent
        expr: absent(oakum_agent_build_info)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No agent is being scraped, so no leak raises an alert.
          description: Prometheus has no series from any oakum agent.
          runbook_url: docs/alerts.md#oakumagentsabsent
