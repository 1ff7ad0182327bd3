# oakum's alerts, for Prometheus's rule_files. The chart ships the same as a PrometheusRule.
# Results are grouped by container, so that an alert keeps its identity when an agent is replaced.
groups:
  - name: oakum-containers
    rules:
      # The median rides out short gaps in detection, and ignores short bursts of growth.
      - alert: OakumLeakGrowing
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container) (
            quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m])
          ) > 1024
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A container keeps leaking memory.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) leaks
            {{ $value | humanize1024 }}B a second.
          command: kubectl oakum leaks pod/{{ $labels.pod }} -n {{ $labels.namespace }} -c {{ $labels.container }}
          runbook: docs/alerts.md#oakumleakgrowing

      # The agent's forecast as things are, so spill space counts. It is absent during a gap in
      # detection, hence the last value. Nothing is killed at a target, so only a cgroup's limit counts.
      - alert: OakumExhaustionSoon
        expr: |
          min by (cluster, namespace, workload, workload_kind, pod, container) (
            last_over_time(oakum_exhaustion_seconds[5m])
            and quantile_over_time(0.5, oakum_leak_growth_bytes_per_second[5m]) > 0
            and ignoring (source) last_over_time(oakum_exhaustion_limit_bytes{source="cgroup"}[5m])
          ) < 3600
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A leak will exhaust a container's memory within an hour.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) will reach its memory
            limit in about {{ $value | humanizeDuration }}.
          command: kubectl oakum leaks pod/{{ $labels.pod }} -n {{ $labels.namespace }} -c {{ $labels.container }}
          runbook: docs/alerts.md#oakumexhaustionsoon

      - alert: OakumSpillNearCap
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container) (
            oakum_spill_file_bytes / oakum_spill_limit_bytes
          ) > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container has nearly used up its spill space.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) has used
            {{ $value | humanizePercentage }} of its spill cap.
          runbook: docs/alerts.md#oakumspillnearcap

      - alert: OakumSpillStopped
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container, state) (
            oakum_spill_processes{state!~"ready|observing|inline_calls|sandboxed"}
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container cannot spill, so its leaks grow in RAM.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) cannot spill:
            {{ $labels.state }}.
          runbook: docs/alerts.md#oakumspillstopped

      # The kernel's measure, where bpftrace runs, also catches a few faults on a slow disk. It includes
      # the program's own files, so spilled pages must be coming back too. Elsewhere the estimate serves.
      # Ageing may take 1% of each busy core by design, so that alone would accuse large processes.
      - alert: OakumFaultOverheadHigh
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container) (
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
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) loses about
            {{ $value | humanizePercentage }} of a core to page faults.
          runbook: docs/alerts.md#oakumfaultoverheadhigh

      # One step lifts the floor for half an hour, which is too short to fire.
      - alert: OakumFragmentationRising
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container) (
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
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}), and rising.
          runbook: docs/alerts.md#oakumfragmentationrising

      # A series that is new and above 0 has had its increase before the first scrape.
      - alert: OakumDoubleFree
        expr: |
          max by (cluster, namespace, workload, workload_kind, pod, container) (
            increase(oakum_double_frees_total[1h]) > 0
            or (oakum_double_frees_total > 0 unless oakum_double_frees_total offset 1h)
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A container frees the same memory twice.
          description: >-
            Quarantine caught a double free in {{ $labels.namespace }}/{{ $labels.pod }}
            ({{ $labels.container }}) within the last hour.
          runbook: docs/alerts.md#oakumdoublefree

      # The counter also catches overflows that begin and end between two readings.
      - alert: OakumQuarantineNotProtecting
        expr: |
          count by (cluster, namespace, workload, workload_kind, pod, container) (
            oakum_quarantine_processes{state="overflowing"} > 0
            or rate(oakum_released_unchecked_bytes_total[5m]) > 0
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A container's quarantine no longer protects it from use after free.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) reuses freed memory
            without checking for pointers to it.
          runbook: docs/alerts.md#oakumquarantinenotprotecting

      # The cause is usually the image, so a workload's pods share one alert.
      - alert: OakumInjectedButInactive
        expr: |
          count by (cluster, namespace, workload, workload_kind, container, reason) (
            oakum_container_state{state=~"inactive|unknown", reason!="not_running"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A container was given the allocator, but is not seen to use it.
          description: >-
            Leaks in {{ $labels.namespace }}/{{ $labels.workload }} ({{ $labels.container }}) would go
            unreported: {{ $labels.reason }}.
          runbook: docs/alerts.md#oakuminjectedbutinactive

  - name: oakum-agents
    rules:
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
          runbook: docs/alerts.md#oakumagentdown

      - alert: OakumAgentsAbsent
        expr: absent(oakum_agent_build_info)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No agent is being scraped, so no leak raises an alert.
          description: Prometheus has no series from any oakum agent.
          runbook: docs/alerts.md#oakumagentsabsent
