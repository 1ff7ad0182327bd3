# The injector, the image and the chart.
CHART := charts/oakum
IMAGE_ROOT := $(BUILD)/image-root
CLUSTER_TOOLS := $(TOOLS)/etcd $(TOOLS)/kube-apiserver $(TOOLS)/helm
DOCKER ?= docker
IMAGE ?= localhost/oakum
IMAGE_TAG ?= $(VERSION)
KIND_CLUSTER ?= oakum

LINTS += lint-chart lint-workflows
BENCHES += bench-admission

.PHONY: bin/oakum-encryptor bin/oakum-injector image-root image-libraries image kind-install injector-test-parts \
	lint-chart lint-workflows bench-admission

bin/oakum-encryptor:
	$(GO) build -ldflags '-s -w' -o $@ ./agent/cmd/$(@F)

bin/oakum-injector:
	$(GO) build -ldflags '-s -w -X main.version=$(VERSION)' -o $@ ./injector/cmd/$(@F)

FREESTANDING = $(CXX) -std=c++20 -O2 -Wall -Wextra -Werror -nostdlib -ffreestanding -fno-exceptions -fno-rtti \
	-fno-stack-protector -U_FORTIFY_SOURCE -fno-tree-loop-distribute-patterns -Wl,-z,noexecstack

bin/oakum-init: injector/init/init.cc allocator/src/base/text.h allocator/src/os/syscall.h
	@$(NEED) g++
	mkdir -p $(@D)
	$(FREESTANDING) -Iallocator -Iallocator/src -static -fno-pie -s -o $@ $<

# It names no libc, so it loads under glibc and musl. With initfirst it runs before other constructors.
bin/liboakum-restore.so: injector/restore/restore.cc
	@$(NEED) g++
	mkdir -p $(@D)
	$(FREESTANDING) -fPIC -shared -Wl,-z,initfirst,-z,now -o $@ $<

# Each pod keeps these in its memory, and debug information is nine tenths of the allocator.
image-libraries: bin/oakum-init bin/liboakum.so bin/liboakum-restore.so
	install -D -t $(IMAGE_ROOT)/oakum/lib $^
	strip --strip-debug $(IMAGE_ROOT)/oakum/lib/liboakum.so

## Build the image's files on this machine, for BINARIES=prebuilt
image-root: image-libraries bin/oakum bin/oakum-encryptor bin/oakum-injector
	@$(NEED) ca-certificates
	install -D -t $(IMAGE_ROOT)/usr/bin bin/oakum bin/oakum-encryptor bin/oakum-injector
	install -D -m 644 -t $(IMAGE_ROOT)/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt

# Debian 12's Docker uses BuildKit only if it is asked to.
## Build the container image
image:
	DOCKER_BUILDKIT=1 $(DOCKER) build --build-arg VERSION=$(VERSION) -t $(IMAGE):$(IMAGE_TAG) .

# The tag comes from the image's id, so that a rebuilt image is rolled out.
## Build the image, and install the chart on kind
kind-install: image $(TOOLS)/kind $(TOOLS)/helm
	grep -qx $(KIND_CLUSTER) <<<"$$($(TOOLS)/kind get clusters)" || $(TOOLS)/kind create cluster --name $(KIND_CLUSTER) --wait 5m
	tag=id-$$($(DOCKER) image inspect --format '{{.Id}}' $(IMAGE):$(IMAGE_TAG) | tail -c 13); \
	$(DOCKER) tag $(IMAGE):$(IMAGE_TAG) $(IMAGE):$$tag; \
	$(TOOLS)/kind load docker-image --name $(KIND_CLUSTER) $(IMAGE):$$tag; \
	$(TOOLS)/helm upgrade --install oakum $(CHART) --kube-context kind-$(KIND_CLUSTER) --namespace oakum-system \
		--create-namespace --set image.repository=$(IMAGE) --set-string image.tag=$$tag --wait

test-go: injector-test-parts
injector-test-parts: $(CLUSTER_TOOLS) bin/oakum-injector image-libraries
	$(NEED) gcc libc6-dev musl-tools

lint-chart: $(TOOLS)/helm
	$(TOOLS)/helm lint --quiet --strict --kube-version $(KUBERNETES_VERSION) $(CHART)

lint-workflows: $(TOOLS)/actionlint
	$(TOOLS)/actionlint

## Time the webhook
bench-admission: $(CLUSTER_TOOLS) bin/oakum-injector
	$(GO) test ./injector/test -run '^$$' -bench Admission -benchtime 1x

.PHONY: fuzz-quantities
fuzz-go: fuzz-quantities
fuzz-quantities:
	$(GO) test ./injector/contract -run '^$$' -fuzz . -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x

.PHONY: fuzz-manifests
soak: fuzz-manifests
fuzz-manifests:
	for name in AnyManifest WhatIsWritten; do $(GO) test ./injector/manifest -run '^$$' -fuzz $$name -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x; done
