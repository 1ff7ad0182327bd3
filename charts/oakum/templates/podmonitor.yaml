{{- if include "oakum.hasPodMonitor" . }}
{{- $selected := include "oakum.selectedLabels" (list $ "podMonitor" .Values.podMonitor.labels) | fromYaml }}
{{- range $component := eq .Values.agent.mode "none" | ternary (list "injector") (list "injector" "agent") }}
{{- $sidecars := and (eq $component "agent") (eq $.Values.agent.mode "sidecar") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: oakum-{{ $component }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (include "oakum.labels" (list $ $component) | fromYaml) $selected | toYaml | nindent 4 }}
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
      {{- else if eq $component "agent" }}
      # For platforms that override honorLabels.
      metricRelabelings:
        {{- range list "namespace" "pod" "container" }}
        - {sourceLabels: [exported_{{ . }}], regex: (.+), targetLabel: {{ . }}, action: replace}
        {{- end }}
        - {regex: exported_(namespace|pod|container), action: labeldrop}
      {{- end }}
{{- end }}
{{- end }}
