image:
  repository: localhost/oakum
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
killSwitch: false
injector:
  replicas: 2
  delivery: init-container
  defaultMode: tolerate
  defaultQuarantine: false
  defaultScan: ""
  defaultSpillLimit: 4Gi
  excludeNamespaces: []
  timeoutSeconds: 5
  certManager:
    enabled: false
    issuerRef: {}
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
agent:
  mode: daemonset
  kubeletDir: /var/lib/kubelet
  hostPID: true
  stateDir: /var/lib/oakum
  debuginfodURLs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations:
    - operator: Exists
model:
  configMap: ""
  volume: {}
  file: oakum.model
api:
  enabled: true
  users: []
  tlsSecret: ""
events:
  enabled: true
opentelemetry:
  endpoint: ""
  protocol: ""
  env: []
  tlsSecret: ""
  egressPorts: []
tracing:
  enabled: false
  image: ""
  capabilities: [BPF, PERFMON]
  resources:
    requests: {cpu: 20m, memory: 192Mi}
    limits: {memory: 768Mi}
networkPolicy:
  enabled: true
  metricsFrom: []
  apiFrom: []
  apiServerPorts: []
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: true
  labels: {}
  for: {}
dashboards:
  enabled: true
  labels: {}
