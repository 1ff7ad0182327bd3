# The agent's gRPC API and the kubectl plugin.
API := agent/api
PROTOC_PLUGINS := $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc
BUF = cd $(API) && PATH=$(abspath $(TOOLS)):$$PATH buf

LINTS += lint-api

.PHONY: api lint-api bin/kubectl-oakum plugin-archives
all: bin/kubectl-oakum bin/kubectl_complete-oakum
test-go: bin/kubectl-oakum bin/kubectl_complete-oakum $(TOOLS)/kubectl

bin/kubectl-oakum:
	$(GO) build -ldflags '-X main.version=$(VERSION)' -o $@ ./agent/cmd/kubectl-oakum

bin/kubectl_complete-oakum: mk/packaging/krew/kubectl_complete-oakum
	install -D $< $@

# Needs RELEASE_URL, under which the archives will be served, and HOMEPAGE.
## Build the kubectl plugin's archives and Krew manifest
plugin-archives:
	GO='$(GO)' mk/packaging/krew/pack '$(VERSION)' '$(RELEASE_URL)' '$(HOMEPAGE)' dist

$(PROTOC_PLUGINS): mk/tools/protoc-gen/go.mod
	$(GO) -C mk/tools/protoc-gen build -o $(abspath $(TOOLS))/ tool
	touch $(PROTOC_PLUGINS)

## Regenerate the Go code of the .proto files
api: $(TOOLS)/buf $(PROTOC_PLUGINS)
	$(BUF) format --write
	$(BUF) generate

lint-api: $(TOOLS)/buf $(PROTOC_PLUGINS)
	$(BUF) lint
	$(BUF) format --diff --exit-code
	rm -rf $(BUILD)/api
	$(BUF) generate --output $(abspath $(BUILD))/api
	diff -ru -x '*.proto' -x doc.go -x report.go -x diagnosis.go -x 'json*.go' $(API)/v1 $(BUILD)/api/v1 || { echo "run 'make api'" >&2; exit 1; }
