# The chart under the real Prometheus Operator, which takes some minutes to compile.
OPERATOR_GO = $(GO) -C mk/tools/prometheus-operator
OPERATOR_MODULE := github.com/prometheus-operator/prometheus-operator

.PHONY: test-operator
soak: test-operator
## Test the chart under the real Prometheus Operator
test-operator: monitoring-test-parts $(BUILD)/prometheus-operator
	$(OPERATOR_GO) mod download $(OPERATOR_MODULE)
	OPERATOR_DEFINITIONS=$$($(OPERATOR_GO) list -m -f '{{.Dir}}' $(OPERATOR_MODULE))/example/prometheus-operator-crd \
		$(GO) test -count=1 -tags operator ./agent/test/monitoring -run RealOperator

$(BUILD)/prometheus-operator: mk/tools/prometheus-operator/go.mod
	$(OPERATOR_GO) build -o $(abspath $@) $(OPERATOR_MODULE)/cmd/operator

monitoring-test-parts: $(TOOLS)/kubectl
