apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
rules:
  {{- if .Values.injector.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [oakum-injector-tls], verbs: [list, watch]}
  {{- else }}
  # The rotator's watch has no field selector, so it cannot be held to one name.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [oakum-injector-tls], verbs: [update]}
  {{- end }}
  {{- if eq .Values.injector.delivery "image-volume" }}
  # For one dry run, which shows whether the API server accepts image volumes.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oakum-injector}
subjects:
  - {kind: ServiceAccount, name: oakum-injector, namespace: {{ quote .Release.Namespace }}}
{{- if not .Values.injector.certManager.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-injector
  labels:
    {{- include "oakum.labels" (list $ "injector") | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [oakum-injector]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oakum-injector
  labels:
    {{- include "oakum.labels" (list $ "injector") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oakum-injector}
subjects:
  - {kind: ServiceAccount, name: oakum-injector, namespace: {{ quote .Release.Namespace }}}
{{- end }}
