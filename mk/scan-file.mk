# Saved snapshots, which `oakum scan` marks. Their tests are part of test-go.
SAVED_LAYOUT := agent/internal/source/scan/layout.go
PRINT_SAVED_LAYOUT = $(GO) run ./agent/internal/abi/gen -header snapshot.h -package scan < allocator/abi/snapshot.h

LINTS += lint-saved-layout

.PHONY: saved-layout lint-saved-layout
## Regenerate the Go types of snapshots
saved-layout:
	layout=$$($(PRINT_SAVED_LAYOUT)) && printf '%s\n' "$$layout" > $(SAVED_LAYOUT)

lint-saved-layout:
	$(PRINT_SAVED_LAYOUT) | diff -u $(SAVED_LAYOUT) - || { echo "run 'make saved-layout'" >&2; exit 1; }
