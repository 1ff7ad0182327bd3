{{- $otel := .Values.opentelemetry | default dict }}
{{- if and (or $otel.endpoint $otel.env) (ne .Values.agent.mode "daemonset") }}
{{- fail "opentelemetry has no effect unless agent.mode=daemonset" }}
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
      labels:
        {{- include "oakum.labels" (list $ "agent") | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9791"
    spec:
      serviceAccountName: oakum-agent
      hostPID: {{ .Values.agent.hostPID }}
      {{- include "oakum.placement" (list $ .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          image: {{ include "oakum.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --kill-switch-configmap={{ .Release.Namespace }}/oakum-kill-switch
            {{- if not (.Values.events).enabled }}
            - --events=false
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with include "oakum.opentelemetry.env" $otel }}
            {{- . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9791}
          {{- include "oakum.probes" "metrics" | nindent 10 }}
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              {{- if .Values.agent.hostPID }}
              add: [SYS_PTRACE]
              {{- end }}
          volumeMounts:
            {{- if $otel.tlsSecret }}
            - {name: otlp-tls, mountPath: /etc/oakum/otlp, readOnly: true}
            {{- end }}
            - {name: kubelet-pods, mountPath: /var/lib/kubelet/pods, mountPropagation: HostToContainer}
      volumes:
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
