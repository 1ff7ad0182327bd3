# OTLP export. Its tests are part of test-go, and need a real Collector, which conda-forge lacks.
BENCHES += bench-opentelemetry

test-go: $(TOOLS)/collector

$(TOOLS)/collector: $(wildcard mk/tools/collector/*)
	$(GO) -C mk/tools/collector build -o $(abspath $@) .

.PHONY: bench-opentelemetry
## Measure the cost of OTLP export
bench-opentelemetry: bin/oakum $(TOOLS)/collector $(TOOLS)/etcd $(TOOLS)/kube-apiserver
	$(GO) test ./agent/internal/export/otlp -run '^$$' -bench ExportCost -benchtime 1x -timeout 20m -v
