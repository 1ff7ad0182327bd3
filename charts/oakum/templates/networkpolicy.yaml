{{- if .Values.networkPolicy.enabled }}
{{- range $component := eq .Values.agent.mode "daemonset" | ternary (list "injector" "agent") (list "injector") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "oakum.metadata" (list $ (print "oakum-" $component) $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oakum.selector" $component | nindent 6 }}
  ingress:
    - ports: [{port: metrics}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq $component "injector" }}
    # No selector can name the API server.
    - ports: [{port: webhook}]
    {{- else if and (include "oakum.servesAPI" $) $.Values.networkPolicy.apiFrom }}
    - ports: [{port: api}, {port: profiles}]
      from:
        {{- toYaml $.Values.networkPolicy.apiFrom | nindent 8 }}
    {{- end }}
  {{- with $.Values.networkPolicy.apiServerPorts }}
  egress:
    - ports:
        {{- range . }}
        - port: {{ . }}
        {{- end }}
    {{- if eq $component "agent" }}
    {{- with include "oakum.opentelemetry.egress" ($.Values.opentelemetry | default dict) }}
    {{- . | nindent 4 }}
    {{- end }}
    {{- end }}
  policyTypes: [Ingress, Egress]
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
