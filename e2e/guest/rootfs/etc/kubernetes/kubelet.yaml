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
