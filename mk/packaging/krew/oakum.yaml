# `make plugin-archives` fills in the names in capitals, and writes the result beside the archives.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: oakum
spec:
  version: v@VERSION@
  homepage: "@HOMEPAGE@"
  shortDescription: Find the line that leaks memory in a pod
  description: |
    Lists the containers that are leaking memory, and shows the call stacks
    responsible, even after a container was OOM-killed or its pod deleted.
    Saves a container's heap as a pprof file.
  caveats: |
    The cluster needs oakum's Helm chart.
    For shell completion, put kubectl_complete-oakum from the plugin's
    directory on your PATH.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@RELEASE_URL@/kubectl-oakum_@VERSION@_linux_amd64.tar.gz"
      sha256: "@SHA256_linux_amd64@"
      bin: kubectl-oakum
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@RELEASE_URL@/kubectl-oakum_@VERSION@_linux_arm64.tar.gz"
      sha256: "@SHA256_linux_arm64@"
      bin: kubectl-oakum
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: "@RELEASE_URL@/kubectl-oakum_@VERSION@_darwin_amd64.tar.gz"
      sha256: "@SHA256_darwin_amd64@"
      bin: kubectl-oakum
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: "@RELEASE_URL@/kubectl-oakum_@VERSION@_darwin_arm64.tar.gz"
      sha256: "@SHA256_darwin_arm64@"
      bin: kubectl-oakum
