{{/* Names are fixed: a cluster has one webhook and one agent a node, so a second release must fail. */}}

{{- define "oakum.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* A values file's 20260101 arrives as a float. */ -}}
{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "oakum.selector" -}}
app.kubernetes.io/name: oakum
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "oakum.labels" -}}
{{- $root := first . -}}
{{ include "oakum.selector" (last .) }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* Takes (list $ NAME COMPONENT), for an object in the release's namespace. */}}
{{- define "oakum.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "oakum.labels" (list (first .) (last .)) | nindent 2 }}
{{- end }}

{{/* Takes (list $ VALUES), the values being a component's. */}}
{{- define "oakum.placement" -}}
{{- $values := last . -}}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "oakum.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Takes a port's name. The limits are wide, so that a starved node is not made worse by restarts. */}}
{{- define "oakum.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ . }}}
  periodSeconds: 5
  timeoutSeconds: 10
{{- end }}

{{- define "oakum.excludedNamespaces" -}}
{{ concat (list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace) .Values.injector.excludeNamespaces | uniq | toJson }}
{{- end }}

{{/* Empty for no. An upgrade with --reuse-values may lack the whole key. */}}
{{- define "oakum.servesAPI" -}}
{{ if and (.Values.api).enabled (eq .Values.agent.mode "daemonset") }}yes{{ end }}
{{- end }}

{{/* required or off. YAML reads a bare off as false, and an upgrade with --reuse-values may lack the key. */}}
{{- define "oakum.spillEncryption" -}}
{{ has (toString (.Values.spill).encryption) (list "off" "false") | ternary "off" "required" }}
{{- end }}
