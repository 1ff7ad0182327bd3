agent: {mode: sidecar, hostPID: false, resources: {limits: {memory: 300Mi}}}
api: {enabled: false}
networkPolicy: {enabled: false}
prometheusRule: {enabled: false}
dashboards: {enabled: false}
