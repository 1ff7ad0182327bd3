# The chart under the real Prometheus Operator, which takes some minutes to compile.
OPERATOR_GO = $(GO) -C mk/tools/prometheus-operator
OPERATOR_MODULE := github.com/prometheus-operator/prometheus-operator
OPERATOR_CRDS = $$($(OPERATOR_GO) list -m -f '{{.Dir}}' $(OPERATOR_MODULE))/example/prometheus-operator-crd

.PHONY: test-operator e2e-operator operator-parts
soak: test-operator
## Test the chart under the real Prometheus Operator
test-operator: monitoring-test-parts operator-parts
	OPERATOR_DEFINITIONS=$(OPERATOR_CRDS) $(GO) test -count=1 -tags operator ./agent/test/monitoring -run RealOperator

## Follow a default install from alert to line, under the Operator and on a real kubelet
e2e-operator: operator-parts
	OPERATOR_DEFINITIONS=$(OPERATOR_CRDS) $(MAKE) e2e E2E_FLAGS='-tags e2e,operator -run UnderTheOperator'

operator-parts: $(BUILD)/prometheus-operator
	$(OPERATOR_GO) mod download $(OPERATOR_MODULE)

$(BUILD)/prometheus-operator: mk/tools/prometheus-operator/go.mod
	$(OPERATOR_GO) build -o $(abspath $@) $(OPERATOR_MODULE)/cmd/operator

monitoring-test-parts: $(TOOLS)/kubectl
