{{- if and .Values.dashboards.enabled (ne .Values.agent.mode "none") }}
{{- range $path, $_ := .Files.Glob "monitoring/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ base $path | trimSuffix ".json" }}-dashboard
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- $labels := include "oakum.labels" (list $ "monitoring") | fromYaml }}
    {{- merge $labels $.Values.dashboards.labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
