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
{{- $labels := include "oakum.selector" (last .) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/instance" $root.Release.Name -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{ merge $labels ($root.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes (list $ NAME COMPONENT), for an object in the release's namespace. */}}
{{- define "oakum.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "oakum.labels" (list (first .) (last .)) | nindent 2 }}
{{- end }}

{{/* Takes (list $ COMPONENT VALUES ANNOTATIONS), for a pod. The selector's labels cannot be overridden. */}}
{{- define "oakum.podMetadata" -}}
{{- $values := index . 2 -}}
labels:
  {{- merge (include "oakum.labels" (slice . 0 2) | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with merge dict ($values.podAnnotations | default dict) (last .) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes (list DEFAULTS VALUES), the defaults being YAML. Each field of the values' replaces ours whole. */}}
{{- define "oakum.securityContext" -}}
{{- $context := first . | fromYaml -}}
{{- range $field, $value := (last .).securityContext }}
{{- $_ := set $context $field $value }}
{{- end -}}
securityContext:
  {{- toYaml $context | nindent 2 }}
{{- end }}

{{/* A DaemonSet's pod would stay Pending on Fargate and on virtual nodes. */}}
{{- define "oakum.realNodes" -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
          - {key: type, operator: NotIn, values: [virtual-kubelet]}
{{- end }}

{{/* Takes $. */}}
{{- define "oakum.nodePlacement" -}}
{{- $values := deepCopy .Values.agent -}}
{{- $_ := set $values "affinity" ($values.affinity | default (include "oakum.realNodes" . | fromYaml)) -}}
{{ include "oakum.placement" (list . $values) }}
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
{{- with $values.affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.podSecurityContext }}
securityContext:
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

{{/* Empty for no. */}}
{{- define "oakum.onOpenShift" -}}
{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}yes{{ end }}
{{- end }}

{{/* OpenShift lists the kinds of volume that each pod may have, which no trial of ours would show. */}}
{{- define "oakum.delivery" -}}
{{ and (eq .Values.injector.delivery "auto") (not (empty (include "oakum.onOpenShift" .))) | ternary "init-container" .Values.injector.delivery }}
{{- end }}

{{/* What was set with kubectl stands, until the chart's own value changes. */}}
{{- define "oakum.killSwitch" -}}
{{- $wanted := toString .Values.killSwitch -}}
{{- $live := (lookup "v1" "ConfigMap" .Release.Namespace "oakum-kill-switch").data | default dict -}}
{{ eq $wanted (get $live "chart-value" | default "false") | ternary (get $live "kill-switch" | default $wanted) $wanted }}
{{- end }}

{{- define "oakum.agentSecurity" -}}
runAsUser: 0
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
seccompProfile: {type: RuntimeDefault}
# Or SELinux would deny it other pods' files. Bottlerocket knows this type too.
seLinuxOptions: {type: spc_t, level: s0}
{{- if and .Values.agent.hostPID (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
# The runtime's profile lets it look only into containers with that same profile.
appArmorProfile: {type: Unconfined}
{{- end }}
capabilities:
  drop: [ALL]
  {{- if .Values.agent.hostPID }}
  add: [SYS_PTRACE, DAC_READ_SEARCH{{ if (.Values.tracing).enabled }}{{ range .Values.tracing.capabilities }}, {{ . }}{{ end }}{{ end }}]
  {{- end }}
{{- end }}
