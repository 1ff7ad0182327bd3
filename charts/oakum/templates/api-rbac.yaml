{{- if include "oakum.servesAPI" . }}
{{- $labels := include "oakum.labels" (list $ "agent") }}
# What the agent needs to check its callers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-agent-api
  labels:
    {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get]}
---
# The command line also reads this, to learn in which namespace the true agents are.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oakum-agent-api
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oakum-agent-api}
subjects:
  # Not of the kind ServiceAccount: release 0.1 of the plugin looks for that, and would send its user's token.
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:serviceaccount:{{ .Release.Namespace }}:oakum-agent"}
---
# The injector deletes tickets once they have expired.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-sweep-tickets
  labels:
    {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oakum-sweep-tickets
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oakum-sweep-tickets}
subjects:
  - {kind: ServiceAccount, name: oakum-injector, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-view
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [oakum.io], resources: [reports], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-trace
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [oakum.io], resources: [traces], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-scan
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [oakum.io], resources: [scans], verbs: [create]}
---
# These two lead to the agents, and show no namespace's reports.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-connect
  labels:
    {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [oakum-agent-api], verbs: [get]}
  # For tickets, by which the API server tells agents who is calling. Without the right to read a request,
  # its creator could not collect a certificate even if someone approved it.
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "oakum.metadata" (list $ "oakum-connect" "agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # WebSockets ask for get, and SPDY for create.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- with .Values.api.users }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oakum-connect
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oakum-connect}
subjects:
  {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "oakum.metadata" (list $ "oakum-connect" "agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oakum-connect}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- else if (.Values.api).users }}
{{- fail "api.users has no effect unless api.enabled=true and agent.mode=daemonset" }}
{{- end }}
