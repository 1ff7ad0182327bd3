apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {oakum.io/inject: "true"}
  annotations:
    oakum.io/mode: reclaim
    oakum.io/containers: app
    oakum.io/memory-target: 300Mi
    oakum.io/spill-limit: 2G
    oakum.io/stale-after: 90s
    oakum.io/compact: "false"
    oakum.io/quarantine: "true"
    oakum.io/scan: request
    oakum.io/python-malloc: "true"
    oakum.io/kill-switch: "false"
spec:
  containers:
    - {name: app, image: app}
    - {name: proxy, image: proxy}
