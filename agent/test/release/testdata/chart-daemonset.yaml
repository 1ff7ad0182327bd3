image: {repository: example.com/oakum, tag: pinned, pullPolicy: Always, pullSecrets: [puller]}
killSwitch: true
injector:
  replicas: 3
  delivery: image-volume
  defaultMode: reclaim
  defaultQuarantine: true
  defaultScan: request
  defaultSpillLimit: 2Gi
  excludeNamespaces: [vault]
  timeoutSeconds: 7
  certManager: {enabled: true, issuerRef: {kind: ClusterIssuer, name: internal}}
  resources: {limits: {memory: 300Mi}}
  priorityClassName: injecting
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
agent:
  kubeletDir: /srv/kubelet
  stateDir: /srv/oakum
  debuginfodURLs: ["https://symbols.example.com"]
  priorityClassName: watching
  nodeSelector: {pool: apps}
  tolerations: [{key: apps, operator: Exists}]
model: {configMap: models, file: shop.model}
api: {users: [{kind: Group, name: developers}], tlsSecret: api-tls}
events: {enabled: false}
opentelemetry:
  endpoint: http://collector.example.com:4317
  protocol: grpc
  env: [{name: OTEL_SERVICE_NAME, value: memory}]
  tlsSecret: otlp-tls
  egressPorts: [4319]
tracing: {enabled: true, image: "example.com/tracing:pinned", capabilities: [SYS_ADMIN], resources: {limits: {memory: 900Mi}}}
networkPolicy:
  metricsFrom: [{podSelector: {matchLabels: {app: prometheus}}}]
  apiFrom: [{podSelector: {matchLabels: {app: parca}}}]
  apiServerPorts: [6443]
podMonitor: {enabled: true, interval: 45s, labels: {release: metrics}}
prometheusRule: {labels: {release: metrics}, for: {OakumLeakGrowing: 7m}}
dashboards: {labels: {folder: memory}}
