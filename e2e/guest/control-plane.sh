# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, on the host's loopback.
# Under emulation they would take most of the guest's processor.

# Where the guest sees the API server. QEMU forwards this address, and no host process dials it.
readonly api_address_in_guest=10.0.2.100

# issue_certificate DIRECTORY NAME SUBJECT [OPENSSL OPTION...]
issue_certificate() {
  local directory=$1 name=$2 subject=$3
  shift 3
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj "$subject" \
    -keyout "$directory/$name.key" -out "$directory/$name.crt" "$@" 2>>"$directory/openssl.log"
}

make_certificates() {
  local pki=$1
  mkdir -p "$pki"
  issue_certificate "$pki" ca /CN=oakum-e2e
  local signed=(-CA "$pki/ca.crt" -CAkey "$pki/ca.key" -addext basicConstraints=CA:FALSE)
  issue_certificate "$pki" admin /O=system:masters/CN=admin "${signed[@]}"
  issue_certificate "$pki" server /CN=kube-apiserver "${signed[@]}" \
    -addext "subjectAltName=IP:127.0.0.1,IP:$api_address_in_guest,IP:10.96.0.1"
}

# print_kubeconfig PKI SERVER
print_kubeconfig() {
  cat <<YAML
apiVersion: v1
kind: Config
current-context: guest
contexts: [{name: guest, context: {cluster: guest, user: admin}}]
clusters:
  - name: guest
    cluster: {server: "$2", certificate-authority-data: $(base64 -w 0 "$1/ca.crt")}
users:
  - name: admin
    user:
      client-certificate-data: $(base64 -w 0 "$1/admin.crt")
      client-key-data: $(base64 -w 0 "$1/admin.key")
YAML
}

# start_api_server STATE API_PORT PROXY_PORT [OPTION...]
start_api_server() {
  local state=$1 api_port=$2 proxy_port=$3 pki=$1/pki client peer
  shift 3
  client=http://127.0.0.1:$(free_port)
  peer=http://127.0.0.1:$(free_port)
  start etcd etcd --data-dir "$state/etcd" --unsafe-no-fsync --listen-client-urls "$client" \
    --advertise-client-urls "$client" --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer"

  # Whatever the API server sends to a node, pod or Service goes through this socket to the guest.
  start relay socat "UNIX-LISTEN:$state/egress.sock,fork,backlog=128" "TCP:127.0.0.1:$proxy_port,nodelay"
  cat >"$state/egress.yaml" <<YAML
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: "$state/egress.sock"}}}
YAML

  start api-server kube-apiserver --etcd-servers "$client" --bind-address 127.0.0.1 \
    --secure-port "$api_port" --advertise-address "$api_address_in_guest" \
    --service-cluster-ip-range 10.96.0.0/24 --allow-privileged --authorization-mode RBAC \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/server.crt" \
    --service-account-signing-key-file "$pki/server.key" --kubelet-client-certificate "$pki/admin.crt" \
    --kubelet-client-key "$pki/admin.key" --kubelet-preferred-address-types InternalIP \
    --egress-selector-config-file "$state/egress.yaml" "$@"
}

start_controllers() {
  local state=$1
  local common=(--kubeconfig "$state/kubeconfig" --leader-elect=false --secure-port 0)
  # A starved guest misses heartbeats, which must not take its pods out of their Services.
  start controller-manager kube-controller-manager "${common[@]}" --root-ca-file "$state/pki/ca.crt" \
    --service-account-private-key-file "$state/pki/server.key" --node-monitor-grace-period 10m \
    --flex-volume-plugin-dir "$state/flex"
  start scheduler kube-scheduler "${common[@]}"
}
