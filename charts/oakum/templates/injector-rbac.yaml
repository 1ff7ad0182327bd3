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
  {{- else if eq (include "oakum.delivery" .) "auto" }}
  # For the pods that try image volumes, and their owner.
  - {apiGroups: [""], resources: [pods], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [services], resourceNames: [oakum-injector], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oakum-injector}
subjects:
  - {kind: ServiceAccount, name: oakum-injector, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oakum-injector
  labels:
    {{- include "oakum.labels" (list $ "injector") | nindent 4 }}
rules:
  # So that the containers which it adds are small, and yet admitted.
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  {{- if eq (include "oakum.delivery" .) "auto" }}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  {{- end }}
  {{- if not .Values.injector.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [oakum-injector]
    verbs: [update]
  {{- end }}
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
