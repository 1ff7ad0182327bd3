apiVersion: v1
kind: Pod
metadata:
  {{- include "oakum.metadata" (list $ "oakum-test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # Helm does not uninstall a hook. One that has failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "oakum.placement" (list $ .Values.injector) | nindent 2 }}
  containers:
    - name: webhook
      image: {{ include "oakum.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [/usr/bin/oakum-injector]
      args:
        - check
        - --host=$(OAKUM_INJECTOR_SERVICE_HOST)
        - --server-name=oakum-injector.{{ .Release.Namespace }}.svc
      resources:
        {{- toYaml .Values.injector.resources | nindent 8 }}
      {{- include "oakum.securityContext" (list (include "oakum.restricted" .) .Values.injector) | nindent 6 }}
      volumeMounts:
        - {name: authority, mountPath: /etc/oakum, readOnly: true}
  volumes:
    - name: authority
      secret:
        secretName: oakum-injector-tls
        items: [{key: ca.crt, path: ca.crt}]
