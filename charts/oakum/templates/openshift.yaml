{{- if and (include "oakum.onOpenShift" .) (eq .Values.agent.mode "daemonset") }}
# No lesser SecurityContextConstraints allow a hostPath together with hostPID.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "oakum.metadata" (list $ "oakum-scc" "agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
  - {kind: ServiceAccount, name: oakum-agent, namespace: {{ quote .Release.Namespace }}}
  - {kind: ServiceAccount, name: oakum-encryptor, namespace: {{ quote .Release.Namespace }}}
{{- end }}
