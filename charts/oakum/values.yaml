image:
  # No image is published: build one, and push it where every node can pull it.
  repository: localhost/oakum
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Injected pods pull the image too, so their namespaces need these as well.
  pullSecrets: []

# Added to every object.
commonLabels: {}

# true drops every injected process to observe mode. Nothing restarts. A position that was set with
# kubectl survives upgrades, until this value changes.
killSwitch: false

spill:
  # required: pods spill only to devices with a throw-away key, which a privileged DaemonSet makes.
  # That takes agent.mode=daemonset and a kernel with dm-crypt; without them, nothing is spilled.
  # off: pods spill in clear text. For nodes whose disks are already encrypted.
  encryption: required

injector:
  replicas: 2
  # init-container or image-volume. auto takes the second once a trial pod has shown that it works on
  # every kind of node, which all need Kubernetes 1.35.
  delivery: auto
  # For pods with no oakum.io/mode annotation: tolerate; observe, which writes nothing to disk; or
  # reclaim, which also frees what is proven to be leaked.
  defaultMode: tolerate
  # For pods with no oakum.io/quarantine annotation: reuse freed memory only once nothing points to it.
  defaultQuarantine: false
  # For pods with no oakum.io/scan annotation: auto, request or off. If empty, the allocator's default.
  defaultScan: ""
  # Disk for each container of a pod with no oakum.io/spill-limit annotation.
  defaultSpillLimit: 4Gi
  # Never injected, like kube-*, openshift-* and the release's own namespace.
  excludeNamespaces: []
  # How long a pod waits for a silent webhook before it starts without the allocator.
  timeoutSeconds: 5
  certManager:
    # false: the injector issues and renews its own certificate.
    enabled: false
    # An issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: internal}. Self-signed if empty.
    issuerRef: {}
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  # Each field replaces the container's own.
  securityContext: {}

agent:
  # daemonset; sidecar, where host access is forbidden; or none, for no metrics and no kill switch.
  mode: daemonset
  # The rest applies to the DaemonSet.
  kubeletDir: /var/lib/kubelet
  # false also drops SYS_PTRACE and DAC_READ_SEARCH. The agent then cannot name functions and lines,
  # and knows less about why a container is inactive.
  hostPID: true
  # Where each node keeps the last reports of dead containers. If empty, they end with the agent.
  stateDir: /var/lib/oakum
  # Servers to ask for the debug information of stripped programs.
  debuginfodURLs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations:
    - operator: Exists
  # If empty, every node but Fargate's and virtual ones.
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  # Each field replaces the agent's own. The encryptor shares the values from priorityClassName on, but not this.
  securityContext: {}

# A model from `oakum train`, with which the DaemonSet predicts how long new sites' objects live.
# Give one of configMap and volume. The agent follows changes to the file.
model:
  # A ConfigMap in the release's namespace. Every model fits in its 1 MiB.
  configMap: ""
  # Any other source of a volume, as in a pod, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # The ConfigMap's key, or the path within the volume.
  file: oakum.model

# What `kubectl oakum` and profile collectors talk to. Only the DaemonSet serves it.
api:
  enabled: true
  # RBAC subjects that may connect to the agents, such as [{kind: Group, name: developers}]. Each then
  # sees the namespaces in which it has the role view. Cluster administrators need no entry.
  # They may forward ports to every pod in the release's namespace, so keep that one to oakum.
  users: []
  # A Secret with tls.crt and tls.key, for collectors that verify the agent. Self-signed if empty.
  tlsSecret: ""

events:
  # Leaks appear as Kubernetes Events on their pods. Only the DaemonSet writes them.
  enabled: true

# OTLP export from the DaemonSet. It is off until an endpoint is given, here or in env.
opentelemetry:
  # Such as http://collector.observability:4318.
  endpoint: ""
  # grpc, or http/protobuf if empty.
  protocol: ""
  # More of the agent's environment, as in a pod: any OTEL_* variable, with a value or from a Secret.
  env: []
  # A Secret to mount at /etc/oakum/otlp, for the OTEL_* variables that name certificate files.
  tlsSecret: ""
  # With networkPolicy.apiServerPorts: the ports of endpoints that are given in env.
  egressPorts: []

tracing:
  # Runs bpftrace in the DaemonSet, for page-fault and OOM metrics and `kubectl oakum trace`.
  enabled: false
  # Built with `--target tracing`. If empty, the image above with -tracing after its tag.
  image: ""
  # Where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu, it takes [SYS_ADMIN].
  capabilities: [BPF, PERFMON]
  # In place of agent.resources.
  resources:
    requests: {cpu: 20m, memory: 192Mi}
    limits: {memory: 768Mi}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may read metrics. Anyone if empty.
  metricsFrom: []
  # Peers that may dial the API and pull profiles. Nobody if empty; `kubectl oakum` needs no entry.
  apiFrom: []
  # If set, the only ports that oakum's own pods may dial, such as [443, 6443].
  apiServerPorts: []

podMonitor:
  # true, false, or auto: if the cluster has the Prometheus Operator's PodMonitor resource.
  enabled: auto
  interval: 30s
  # Labels that your Prometheus selects PodMonitors by. If empty, they are read from the cluster.
  labels: {}

prometheusRule:
  # The alerts. Left out on a cluster that has no PrometheusRule resource.
  enabled: true
  # Labels that your Prometheus selects rules by. If empty, they are read from the cluster.
  labels: {}
  # How long an alert's condition must last, in place of its default, such as {OakumLeakGrowing: 10m}.
  for: {}
  # Where docs/alerts.md is served, for each alert's runbook_url. A published chart has its own page here.
  runbookURL: ""

dashboards:
  # ConfigMaps for Grafana's dashboard sidecar.
  enabled: true
  # Added to grafana_dashboard: "1", which they can override.
  labels: {}
