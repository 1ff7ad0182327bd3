# End-to-end tests on a real kubelet. They take too long for "make test"; see docs/testing.md.
E2E := $(BUILD)/e2e
E2E_PROVIDER ?= $(shell docker info >/dev/null 2>&1 && echo kind || echo guest)
E2E_FLAGS ?=
E2E_SUITE = PATH="$(abspath bin):$(abspath $(TOOLS)):$$PATH" $(GO) test -tags e2e -count 1 -v -parallel 2 -timeout 2h ./e2e $(E2E_FLAGS)
# The short form does without what only the other tests need.
e2e-unless-short = $(if $(filter -short,$(E2E_FLAGS)),,$(1))
E2E_WORKLOADS := $(patsubst %,$(E2E)/images/%.tar,load ujson musl preloading static $(call e2e-unless-short,glibc race))
E2E_GUEST_TOOLS := etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy

.PHONY: e2e e2e-short e2e-shell e2e-existing e2e-suite-files e2e-kind-files e2e-guest-files e2e-managed-files
## Test the chart on a real kubelet
e2e:
	$(MAKE) e2e-$(E2E_PROVIDER)-files
	e2e/providers/$(E2E_PROVIDER) $(MAKE) e2e-existing

## Run two of the tests on a real kubelet
e2e-short:
	$(MAKE) e2e E2E_FLAGS="-short -run '^Test(PlainPodIsOOMKilled|LabelledPodOutlivesItsLimit)\b/ujson'"

## Start the test cluster, and give a shell in which to run e2e-existing
e2e-shell:
	$(MAKE) e2e-$(E2E_PROVIDER)-files
	e2e/providers/$(E2E_PROVIDER) bash

## Run the kubelet tests on the cluster in KUBECONFIG, which must be able to get the images
e2e-existing: e2e-suite-files
	$(E2E_SUITE)

e2e-suite-files: bin/oakum $(TOOLS)/helm $(TOOLS)/kubectl $(call e2e-unless-short,bin/kubectl-oakum)
	$(NEED) prometheus util-linux $(call e2e-unless-short,prometheus-alertmanager)

e2e-kind-files: e2e-suite-files $(E2E_WORKLOADS) $(TOOLS)/kind

e2e-guest-files e2e-managed-files: e2e-%-files: e2e-suite-files $(E2E_WORKLOADS) $(E2E)/images/pause.tar $(E2E)/%/root.disk image-root \
		$(addprefix $(TOOLS)/,$(E2E_GUEST_TOOLS))
	$(NEED) qemu-system-x86 e2fsprogs socat openssh-client openssl python3

E2E_NODE_SOURCES := e2e/guest/build e2e/guest/initrd-init e2e/lib/debian.sh $(shell find e2e/guest/rootfs -type f 2>/dev/null)
$(E2E)/guest/root.disk: $(E2E_NODE_SOURCES)
	$(NEED) cpio e2fsprogs kmod
	e2e/guest/build guest $(@D)

# Neither Debian 12 nor conda-forge has containerd 2.
E2E_CONTAINERD := $(addprefix $(TOOLS)/,containerd containerd-shim-runc-v2 ctr)
$(E2E_CONTAINERD): mk/tools/containerd/go.mod
	CGO_ENABLED=0 $(GO) -C $(<D) build -ldflags '-s -w' -o $(abspath $@) github.com/containerd/containerd/v2/cmd/$(@F)

$(E2E)/managed/root.disk: $(E2E_NODE_SOURCES) $(E2E_CONTAINERD) e2e/guest/xfs-prototype $(shell find e2e/guest/managed -type f 2>/dev/null)
	$(NEED) cpio kmod xfsprogs
	e2e/guest/build managed $(@D) $(E2E_CONTAINERD)

$(E2E)/images/%.tar: $(wildcard e2e/images/* e2e/load/* e2e/hostile/* e2e/goleak/*) e2e/lib/debian.sh e2e/demo/service.py
	$(NEED) musl-tools
	e2e/images/build $* $@

$(E2E)/images/race.tar: $(COMPACTION_RACE)

# It is large, so the one test that needs it builds and loads it.
$(E2E)/tracing.tar: image-root
	e2e/images/build tracing $@

LIMIT_TESTS := $(ALLOCATOR_TEST_BUILD)/glibc/limits/limits
$(LIMIT_TESTS).o: $(ALLOCATOR_TEST)/adoption/cold_block.h
$(LIMIT_TESTS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

.PHONY: e2e-limits
## Test the allocator under a real memory limit, and with swap, in a guest with no Kubernetes
e2e-limits: $(E2E)/guest/root.disk bin/liboakum.so $(LIMIT_TESTS)
	$(NEED) qemu-system-x86 cpio
	e2e/guest/limits $(<D) $(wordlist 2,3,$^)
