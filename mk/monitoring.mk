# The dashboards and the alerts. Helm packs only what lies inside a chart, so that is their home.
# dashboards/ holds the generator of the first and the tests of the second.
CHART_MONITORING := charts/oakum/monitoring
# Runs a panel's results through Grafana's own code. It is compiled beside its packages.
PANEL_DISPLAY := dashboards/display
PANEL_DISPLAY_BUILD := $(BUILD)/display

LINTS += lint-monitoring lint-panel-display
TESTS += test-alerts

.PHONY: monitoring lint-monitoring lint-panel-display test-alerts test-monitoring monitoring-test-parts
## Regenerate the dashboards
monitoring:
	$(GO) run ./dashboards/gen $(CHART_MONITORING)

lint-monitoring:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(GO) run ./dashboards/gen "$$fresh" && \
	diff -ru --exclude rules.yaml $(CHART_MONITORING) "$$fresh" || { echo "run 'make monitoring'" >&2; exit 1; }

$(PANEL_DISPLAY_BUILD)/installed: $(addprefix $(PANEL_DISPLAY)/,package.json package-lock.json .npmrc)
	@command -v npm >/dev/null || $(NEED) nodejs npm
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci
	touch $@

# Unbundled, the packages need a newer Node.js than Debian's.
$(PANEL_DISPLAY_BUILD)/display.js: $(wildcard $(PANEL_DISPLAY)/*.ts) $(PANEL_DISPLAY)/tsconfig.json $(PANEL_DISPLAY_BUILD)/installed
	rm -f $(@D)/*.ts && cp $(filter $(PANEL_DISPLAY)/%,$^) $(@D)
	cd $(@D) && node_modules/.bin/esbuild display.ts --bundle --platform=node --target=node18 --log-level=warning --outfile=$(@F)

# The linter is the web view's.
lint-panel-display: $(PANEL_DISPLAY_BUILD)/display.js lint-ui
	cd $(PANEL_DISPLAY_BUILD) && node_modules/.bin/tsc
	cd $(PANEL_DISPLAY) && $(abspath $(UI_MODULES))/.bin/biome ci --error-on-warnings

## Test the alert rules
test-alerts:
	@$(NEED) prometheus
	promtool check rules --lint-fatal $(CHART_MONITORING)/rules.yaml
	promtool test rules dashboards/alerts/*_test.yaml

# test-go includes these tests.
## Test the dashboards and rules against a real Prometheus and Grafana's code
test-monitoring: monitoring-test-parts
	$(GO) test ./agent/test/monitoring

test-go: monitoring-test-parts
monitoring-test-parts: bin/oakum bin/oakum-injector bin/liboakum.so $(CLUSTER_TOOLS) $(PANEL_DISPLAY_BUILD)/display.js
	@$(NEED) prometheus gcc libc6-dev
