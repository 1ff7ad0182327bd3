apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: oakum-injector
  labels:
    {{- include "oakum.labels" (list $ "injector") | nindent 4 }}
  annotations:
    # Or AKS rewrites the selectors, and Helm 4 then refuses to upgrade. They spare kube-system already.
    admissions.enforcer/disabled: "true"
  {{- if .Values.injector.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/oakum-injector
  {{- end }}
# One webhook for pods with the label, and one for the other pods of namespaces with it. The API
# server sends neither a pod that has not opted in.
webhooks:
  {{- range $labelled := list "pod" "namespace" }}
  - name: {{ $labelled }}.inject.oakum.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $.Values.injector.timeoutSeconds }}
    clientConfig:
      service:
        name: oakum-injector
        namespace: {{ quote $.Release.Namespace }}
        path: /mutate/{{ $labelled }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "oakum.excludedNamespaces" $ }}}
        {{- if eq $labelled "namespace" }}
        - {key: oakum.io/inject, operator: In, values: ["true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON", "1"]}
        {{- end }}
    objectSelector:
      matchExpressions:
        {{- if eq $labelled "pod" }}
        - {key: oakum.io/inject, operator: Exists}
        - {key: oakum.io/inject, operator: NotIn, values: ["false"]}
        {{- else }}
        - {key: oakum.io/inject, operator: DoesNotExist}
        {{- end }}
  {{- end }}
