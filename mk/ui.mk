# The web view. Go embeds its bundle, and builds without one. Its tests are part of test-go.
UI := agent/internal/export/web
UI_BUNDLE := $(UI)/bundle/licences.txt
UI_MODULES := $(UI)/frontend/node_modules

LINTS += lint-ui
BENCHES += bench-ui

.PHONY: ui lint-ui test-ui bench-ui ui-test-parts
ui bin/oakum bin/kubectl-oakum plugin-archives: $(UI_BUNDLE)

# Debian's npm conflicts with a Node.js from elsewhere, which brings its own.
$(UI_MODULES)/.installed: $(UI)/frontend/package-lock.json
	@command -v npm >/dev/null || $(NEED) nodejs npm
	cd $(UI)/frontend && npm ci --omit=dev
	touch $@

# The licences are written last.
$(UI_BUNDLE): $(UI_MODULES)/.installed $(wildcard $(addprefix $(UI)/frontend/,bundle.js src/*.ts src/*/*.ts styles/*.css))
	cd $(UI)/frontend && node bundle.js

# The linters are ten times the size of the rest, so a plain build goes without them.
$(UI_MODULES)/.linters-installed: $(UI_MODULES)/.installed | $(UI_BUNDLE)
	cd $(UI)/frontend && npm ci --include=dev
	touch -r $(UI)/frontend/package-lock.json $<
	touch $@

lint-ui: $(UI_MODULES)/.linters-installed
	cd $(UI)/frontend && node_modules/.bin/tsc && node_modules/.bin/biome ci --error-on-warnings

test-go: ui-test-parts
ui-test-parts: bin/oakum bin/liboakum.so
	@$(NEED) chromium fonts-dejavu-core gcc libc6-dev

## Test the web view in Chromium
test-ui: ui-test-parts
	$(GO) test ./$(UI) ./agent/test/ui

## Time the web view
bench-ui: ui-test-parts
	$(GO) test ./agent/test/ui -run '^$$' -bench Open -benchtime 5x
