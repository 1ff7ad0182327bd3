apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
spec:
  replicas: {{ .Values.injector.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "oakum.selector" "injector" | nindent 6 }}
  template:
    metadata:
      {{- include "oakum.podMetadata" (list $ "injector" .Values.injector dict) | nindent 6 }}
    spec:
      serviceAccountName: oakum-injector
      {{- include "oakum.placement" (list $ .Values.injector) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "oakum.selector" "injector" | nindent 14 }}
      containers:
        - name: injector
          image: {{ include "oakum.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/oakum-injector]
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --image={{ include "oakum.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- with .Values.image.pullSecrets }}
            - --image-pull-secrets={{ join "," . }}
            {{- end }}
            - --delivery={{ include "oakum.delivery" . }}
            - --default-mode={{ .Values.injector.defaultMode }}
            {{- if .Values.injector.defaultQuarantine }}
            - --default-quarantine
            {{- end }}
            {{- /* YAML reads a bare off as false. */}}
            {{- with kindIs "bool" .Values.injector.defaultScan | ternary "off" .Values.injector.defaultScan }}
            - --default-scan={{ . }}
            {{- end }}
            - --default-spill-limit={{ .Values.injector.defaultSpillLimit }}
            - --spill-encryption={{ include "oakum.spillEncryption" . }}
            - --exclude-namespaces={{ include "oakum.excludedNamespaces" . | fromJsonArray | join "," }}
            {{- if eq .Values.agent.mode "sidecar" }}
            - --sidecar
            - --kill-switch-configmap={{ .Release.Namespace }}/oakum-kill-switch
            {{- end }}
            {{- if include "oakum.servesAPI" . }}
            - --sweep-tickets-after=10m
            {{- end }}
            {{- if not .Values.injector.certManager.enabled }}
            - --rotate-for=oakum-injector
            {{- end }}
          env:
            # The injector collects garbage seldom, so it must know its limit.
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 9792}
            - {name: health, containerPort: 9793}
          {{- include "oakum.probes" "health" | nindent 10 }}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          # Go on answering until the Service has forgotten this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources:
            {{- toYaml .Values.injector.resources | nindent 12 }}
          {{- include "oakum.securityContext" (list (include "oakum.restricted" .) .Values.injector) | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
spec:
  selector:
    {{- include "oakum.selector" "injector" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "oakum.metadata" (list $ "oakum-injector" "injector") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "oakum.selector" "injector" | nindent 6 }}
