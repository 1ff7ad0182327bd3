{{- if .Values.podMonitor.enabled }}
{{- range $component := eq .Values.agent.mode "none" | ternary (list "injector") (list "injector" "agent") }}
{{- $sidecars := and (eq $component "agent") (eq $.Values.agent.mode "sidecar") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "oakum.metadata" (list $ (print "oakum-" $component) $component) | nindent 2 }}
    {{- with $.Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- if $sidecars }}
  namespaceSelector: {any: true}
  selector: {}
  {{- else }}
  selector:
    matchLabels:
      {{- include "oakum.selector" $component | nindent 6 }}
  {{- end }}
  podMetricsEndpoints:
    - port: {{ $sidecars | ternary "oakum-metrics" "metrics" }}
      interval: {{ $.Values.podMonitor.interval }}
      # The DaemonSet reports on other pods. A sidecar may speak only for its own.
      honorLabels: {{ and (eq $component "agent") (not $sidecars) }}
      {{- if $sidecars }}
      metricRelabelings:
        - {sourceLabels: [exported_container], regex: (.+), targetLabel: container, action: replace}
        - {regex: exported_(namespace|pod|container), action: labeldrop}
      {{- end }}
{{- end }}
{{- end }}
