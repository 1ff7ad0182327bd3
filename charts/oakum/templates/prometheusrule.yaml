{{- $served := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" }}
{{- if and .Values.prometheusRule.enabled $served (ne .Values.agent.mode "none") }}
{{- $rules := .Files.Get "monitoring/rules.yaml" | fromYaml }}
{{- $byName := dict }}
{{- range $group := $rules.groups }}
{{- range $rule := $group.rules }}
{{- $_ := set $byName $rule.alert $rule }}
{{- with $.Values.prometheusRule.runbookURL }}
{{- $_ := set $rule.annotations "runbook_url" (replace "docs/alerts.md" . $rule.annotations.runbook_url) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $duration := .Values.prometheusRule.for }}
{{- if not (hasKey $byName $name) }}
{{- fail (printf "prometheusRule.for: %s is not one of %s" $name (keys $byName | sortAlpha | join ", ")) }}
{{- end }}
{{- $_ := set (get $byName $name) "for" $duration }}
{{- end }}
{{- /* With sidecars there is rightly no agent until a pod opts in. */}}
{{- if eq .Values.agent.mode "sidecar" }}
{{- range $group := $rules.groups }}
{{- range $rule := $group.rules }}
{{- if eq $rule.alert "OakumAgentsAbsent" }}
{{- $_ := set $group "rules" (without $group.rules $rule) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: oakum
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels := include "oakum.labels" (list $ "monitoring") | fromYaml }}
    {{- merge $labels (include "oakum.selectedLabels" (list $ "rule" .Values.prometheusRule.labels) | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
