apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
resolvConf: ""
failSwapOn: true
authentication:
  x509:
    clientCAFile: /opt/node/ca.crt
# Emulation is slow.
runtimeRequestTimeout: 10m
# The eviction tests wait for a whole round of volume accounting; the default is a minute.
volumeStatsAggPeriod: 10s
