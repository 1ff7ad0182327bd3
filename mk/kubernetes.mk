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

.PHONY: bin/oakum-encryptor bin/oakum-injector bin/oakum-init image-root image kind-install injector-test-parts \
	lint-chart lint-workflows bench-admission

bin/oakum-encryptor:
	$(GO) build -ldflags '-s -w' -o $@ ./agent/cmd/$(@F)

bin/oakum-injector bin/oakum-init:
	$(GO) build -ldflags '-s -w -X main.version=$(VERSION)' -o $@ ./injector/cmd/$(@F)

# It names no libc, so it loads under glibc and musl. With initfirst it runs before other constructors.
bin/liboakum-restore.so: injector/restore/restore.cc
	$(NEED) g++
	mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -Werror -fPIC -shared -nostdlib -ffreestanding -fno-exceptions \
		-fno-rtti -fno-stack-protector -fno-tree-loop-distribute-patterns -Wl,-z,initfirst,-z,now,-z,noexecstack -o $@ $<

## Build the image's files on this machine, for BINARIES=prebuilt
image-root: bin/oakum bin/oakum-encryptor bin/oakum-injector bin/oakum-init bin/liboakum.so bin/liboakum-restore.so
	install -D -t $(IMAGE_ROOT)/usr/bin bin/oakum bin/oakum-encryptor bin/oakum-injector
	install -D -t $(IMAGE_ROOT)/oakum/lib bin/oakum-init bin/liboakum.so bin/liboakum-restore.so

## Build the container image
image:
	$(DOCKER) build --build-arg VERSION=$(VERSION) -t $(IMAGE):$(IMAGE_TAG) .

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
injector-test-parts: $(CLUSTER_TOOLS) bin/oakum-injector bin/oakum-init bin/liboakum-restore.so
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
