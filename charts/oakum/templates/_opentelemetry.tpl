{{/* The agent's OTEL_* variables. The user's come first, so that the endpoint can use $(NAME). */}}
{{- define "oakum.opentelemetry.env" -}}
{{- $env := .env | default list }}
{{- with .endpoint }}
{{- $env = append $env (dict "name" "OTEL_EXPORTER_OTLP_ENDPOINT" "value" .) }}
{{- end }}
{{- with .protocol }}
{{- $env = append $env (dict "name" "OTEL_EXPORTER_OTLP_PROTOCOL" "value" .) }}
{{- end }}
{{- with $env }}
{{- toYaml . }}
{{- end }}
{{- end }}

{{/* An egress rule for the collector's ports and for DNS, or nothing if there is no collector. */}}
{{- define "oakum.opentelemetry.egress" -}}
{{- $ports := .egressPorts | default list }}
{{- with .endpoint }}
{{- $host := regexFind "^https?://[^/]+" . }}
{{- $port := regexFind ":[0-9]+$" $host | trimPrefix ":" | default (hasPrefix "https" . | ternary "443" "80") }}
{{- $ports = append $ports (atoi $port) }}
{{- end }}
{{- with $ports -}}
- ports:
    {{- range . }}
    - port: {{ . }}
    {{- end }}
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
{{- end }}
{{- end }}
