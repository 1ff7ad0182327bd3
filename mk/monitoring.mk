# The dashboards and the alerts. Helm packs only what lies inside a chart, so that is their home.
# dashboards/ holds the generator of the first and the tests of the second.
CHART_MONITORING := charts/oakum/monitoring

LINTS += lint-monitoring
TESTS += test-alerts

.PHONY: monitoring lint-monitoring test-alerts test-monitoring monitoring-test-parts
## Regenerate the dashboards
monitoring:
	$(GO) run ./dashboards/gen $(CHART_MONITORING)

lint-monitoring:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(GO) run ./dashboards/gen "$$fresh" && \
	diff -ru --exclude rules.yaml $(CHART_MONITORING) "$$fresh" || { echo "run 'make monitoring'" >&2; exit 1; }

## Test the alert rules
test-alerts:
	@$(NEED) prometheus
	promtool check rules --lint-fatal $(CHART_MONITORING)/rules.yaml
	promtool test rules dashboards/alerts/*_test.yaml

# test-go includes these tests.
## Test the dashboards and rules against a real Prometheus
test-monitoring: monitoring-test-parts
	$(GO) test ./agent/test/monitoring

test-go: monitoring-test-parts
monitoring-test-parts: bin/oakum bin/oakum-injector bin/liboakum.so $(CLUSTER_TOOLS)
	@$(NEED) prometheus gcc libc6-dev
