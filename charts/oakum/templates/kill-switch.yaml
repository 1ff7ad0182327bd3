{{- if ne .Values.agent.mode "none" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "oakum.metadata" (list $ "oakum-kill-switch" "agent") | nindent 2 }}
data:
  kill-switch: {{ include "oakum.killSwitch" . | quote }}
  chart-value: {{ quote .Values.killSwitch }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "oakum.metadata" (list $ "oakum-kill-switch" "agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [oakum-kill-switch], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "oakum.metadata" (list $ "oakum-kill-switch" "agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oakum-kill-switch}
subjects:
  {{- if eq .Values.agent.mode "sidecar" }}
  # A sidecar runs as whichever service account its pod has.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
  {{- else }}
  - {kind: ServiceAccount, name: oakum-agent, namespace: {{ quote .Release.Namespace }}}
  {{- end }}
{{- else if .Values.killSwitch }}
{{- fail "killSwitch has no effect with agent.mode=none, because the agent delivers it" }}
{{- end }}
