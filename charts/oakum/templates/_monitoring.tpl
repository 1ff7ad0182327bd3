{{/* Empty for no. With auto, the cluster's resources decide. */}}
{{- define "oakum.hasPodMonitor" -}}
{{- $served := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor" -}}
{{ if eq (toString .Values.podMonitor.enabled) "true" ($served | ternary "auto" "true") }}yes{{ end }}
{{- end }}

{{/*
Takes (list $ KIND LABELS), the kind being podMonitor or rule. Gives the labels, or if there are none,
those that the cluster's Prometheuses select that kind by. `helm template` cannot see them.
*/}}
{{- define "oakum.selectedLabels" -}}
{{- $root := first . }}
{{- $kind := index . 1 }}
{{- $labels := deepCopy (last .) }}
{{- if and (not $labels) ($root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") }}
{{- $all := (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items | default list }}
{{- /* Where they disagree, one that looks beyond its own namespace wins. */}}
{{- $wide := list }}
{{- range $all }}
{{- if hasKey .spec (print $kind "NamespaceSelector") }}
{{- $wide = append $wide . }}
{{- end }}
{{- end }}
{{- range $prometheus := concat $wide $all }}
{{- $selector := get $prometheus.spec (print $kind "Selector") | default dict }}
{{- $_ := merge $labels ($selector.matchLabels | default dict) }}
{{- range $selector.matchExpressions }}
{{- if has .operator (list "In" "Exists") }}
{{- $_ := merge $labels (dict .key (.values | default (list "true") | first)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}
