{{- $otel := .Values.opentelemetry | default dict }}
{{- if and (or $otel.endpoint $otel.env) (ne .Values.agent.mode "daemonset") }}
{{- fail "opentelemetry has no effect unless agent.mode=daemonset" }}
{{- end }}
{{- $api := include "oakum.servesAPI" . | empty | ternary dict .Values.api }}
{{- $tracing := (.Values.tracing).enabled | default false | ternary .Values.tracing dict }}
{{- if and $tracing (not (and (eq .Values.agent.mode "daemonset") .Values.agent.hostPID)) }}
{{- fail "tracing needs agent.mode=daemonset and agent.hostPID=true" }}
{{- end }}
{{- $model := .Values.model | default dict }}
{{- $modelVolume := $model.volume }}
{{- if $model.configMap }}
{{- if $modelVolume }}
{{- fail "set model.configMap or model.volume, not both" }}
{{- end }}
{{- /* Optional, so that a missing ConfigMap stops predictions and not the kill switch. */}}
{{- $modelVolume = dict "configMap" (dict "name" $model.configMap "optional" true) }}
{{- end }}
{{- if and $modelVolume (ne .Values.agent.mode "daemonset") }}
{{- fail "model has no effect unless agent.mode=daemonset" }}
{{- end }}
{{- if eq .Values.agent.mode "daemonset" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "oakum.metadata" (list $ "oakum-agent" "agent") | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "oakum.selector" "agent" | nindent 6 }}
  template:
    metadata:
      {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9791" }}
      {{- if and .Values.agent.hostPID (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
      {{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" }}
      {{- end }}
      {{- include "oakum.podMetadata" (list $ "agent" .Values.agent $annotations) | nindent 6 }}
    spec:
      serviceAccountName: oakum-agent
      hostPID: {{ .Values.agent.hostPID }}
      {{- include "oakum.nodePlacement" . | nindent 6 }}
      containers:
        - name: agent
          {{- if $tracing }}
          image: {{ $tracing.image | default (printf "%s-tracing" (include "oakum.image" .)) | quote }}
          {{- else }}
          image: {{ include "oakum.image" . | quote }}
          {{- end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --kill-switch-configmap={{ .Release.Namespace }}/oakum-kill-switch
            - --cgroup-dir=/node/cgroup
            {{- if .Values.agent.stateDir }}
            - --state-dir=/var/lib/oakum
            - --erase-state-on-uninstall
            {{- end }}
            {{- if $api }}
            - --api-addr=:9793
            - --profiles-addr=:9794
            {{- end }}
            {{- if $api.tlsSecret }}
            - --api-tls-dir=/etc/oakum/api
            {{- end }}
            {{- if $api.users }}
            # A forwarded port ends on loopback, and the metrics tell of every namespace.
            - --metrics-addr=[$(POD_IP)]:9791
            {{- end }}
            {{- if not (.Values.events).enabled }}
            - --events=false
            {{- end }}
            {{- if $tracing }}
            - --bpftrace=bpftrace
            {{- end }}
            {{- if $modelVolume }}
            - {{ printf "--model=/etc/oakum/model/%s" ($model.file | default "oakum.model") | quote }}
            - --model-optional
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if $api.users }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            {{- with .Values.agent.debuginfodURLs }}
            - {name: DEBUGINFOD_URLS, value: {{ join " " . | quote }}}
            - {name: DEBUGINFOD_CACHE_PATH, value: /var/cache/debuginfod}
            {{- end }}
            {{- with include "oakum.opentelemetry.env" $otel }}
            {{- . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9791}
            {{- if $api }}
            - {name: api, containerPort: 9793}
            - {name: profiles, containerPort: 9794}
            {{- end }}
          {{- include "oakum.probes" "metrics" | nindent 10 }}
          resources:
            {{- toYaml ($tracing.resources | default .Values.agent.resources) | nindent 12 }}
          {{- include "oakum.securityContext" (list (include "oakum.agentSecurity" .) .Values.agent) | nindent 10 }}
          volumeMounts:
            {{- if $otel.tlsSecret }}
            - {name: otlp-tls, mountPath: /etc/oakum/otlp, readOnly: true}
            {{- end }}
            - {name: kubelet-pods, mountPath: /var/lib/kubelet/pods, mountPropagation: HostToContainer}
            {{- if .Values.agent.stateDir }}
            - {name: state, mountPath: /var/lib/oakum}
            {{- end }}
            {{- if .Values.agent.debuginfodURLs }}
            - {name: debuginfod, mountPath: /var/cache/debuginfod}
            {{- end }}
            {{- if $api.tlsSecret }}
            - {name: api-tls, mountPath: /etc/oakum/api, readOnly: true}
            {{- end }}
            - {name: cgroups, mountPath: /node/cgroup, readOnly: true}
            {{- if $modelVolume }}
            - {name: model, mountPath: /etc/oakum/model, readOnly: true}
            {{- end }}
      volumes:
        {{- with $modelVolume }}
        - {{ merge (dict "name" "model") . | toJson }}
        {{- end }}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        {{- with .Values.agent.stateDir }}
        - name: state
          hostPath: {path: {{ clean . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.agent.debuginfodURLs }}
        - {name: debuginfod, emptyDir: {}}
        {{- end }}
        {{- with $api.tlsSecret }}
        - {name: api-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $otel.tlsSecret }}
        # Optional, so that a missing Secret stops export and not the agent.
        - {name: otlp-tls, secret: {secretName: {{ quote . }}, optional: true}}
        {{- end }}
        - name: kubelet-pods
          hostPath:
            path: {{ printf "%s/pods" .Values.agent.kubeletDir | clean | quote }}
            type: Directory
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oakum.metadata" (list $ "oakum-agent" "agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-agent
  labels:
    {{- include "oakum.labels" (list $ "agent") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # For their UIDs, so that a dead container's report does not pass to the next namespace of that name.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  {{- if (.Values.events).enabled }}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oakum-agent
  labels:
    {{- include "oakum.labels" (list $ "agent") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oakum-agent}
subjects:
  - {kind: ServiceAccount, name: oakum-agent, namespace: {{ quote .Release.Namespace }}}
{{- end }}
