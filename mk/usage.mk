# Usage profiles: scores, findings and diffs. Their tests are part of test-go.
USAGE_LAYOUT := agent/internal/shm/usage_layout.go
PRINT_USAGE_LAYOUT = $(GO) run ./agent/internal/shm/gen -header usage.h < allocator/abi/usage.h

LINTS += lint-usage-layout

.PHONY: usage-layout lint-usage-layout
usage-layout:
	layout=$$($(PRINT_USAGE_LAYOUT)) && printf '%s\n' "$$layout" > $(USAGE_LAYOUT)

lint-usage-layout:
	$(PRINT_USAGE_LAYOUT) | diff -u $(USAGE_LAYOUT) - || { echo "run 'make usage-layout'" >&2; exit 1; }

test-go: bin/liboakum-exact.so
