{{- if .Values.injector.certManager.enabled }}
{{- $issuer := .Values.injector.certManager.issuerRef }}
{{- if not $issuer }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
spec:
  secretName: oakum-injector-tls
  commonName: oakum-injector
  dnsNames:
    - oakum-injector.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- $issuer | default (dict "kind" "Issuer" "name" "oakum-injector") | toYaml | nindent 4 }}
{{- else }}
# The injector fills this in. A key made by the chart would differ at every render.
apiVersion: v1
kind: Secret
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector-tls" "injector") | nindent 2 }}
{{- end }}
