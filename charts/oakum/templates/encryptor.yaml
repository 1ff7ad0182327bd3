{{- if and (eq .Values.agent.mode "daemonset") (eq (include "oakum.spillEncryption" .) "required") }}
# A pod of its own, since containers of one pod share their network and their credentials.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "oakum.metadata" (list $ "oakum-encryptor" "encryptor") | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "oakum.selector" "encryptor" | nindent 6 }}
  template:
    metadata:
      {{- include "oakum.podMetadata" (list $ "encryptor" .Values.agent dict) | nindent 6 }}
    spec:
      serviceAccountName: oakum-encryptor
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- include "oakum.nodePlacement" . | nindent 6 }}
      containers:
        - name: encryptor
          image: {{ include "oakum.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/oakum-encryptor]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Nothing less may open a device that is made after the container has started. The program's
            # first step is to leave the network, and to keep only SYS_ADMIN, MKNOD and CHOWN.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: kubelet-pods, mountPath: /var/lib/kubelet/pods, mountPropagation: HostToContainer}
      volumes:
        - name: kubelet-pods
          hostPath:
            path: {{ printf "%s/pods" .Values.agent.kubeletDir | clean | quote }}
            type: Directory
---
# It has no rights. Platforms that admit privileged pods do so by service account.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oakum.metadata" (list $ "oakum-encryptor" "encryptor") | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "oakum.metadata" (list $ "oakum-encryptor" "encryptor") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "oakum.selector" "encryptor" | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- end }}
