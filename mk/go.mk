# The Go side: the oakum command, its tests and its linters.
export CGO_ENABLED := 0
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
SEGMENT_LAYOUT := agent/internal/abi/layout.go
PRINT_SEGMENT_LAYOUT = $(GO) run ./agent/internal/abi/gen < allocator/abi/segment.h
# A count of runs. Given a duration, Go's fuzzer at times reports its own deadline as a failure.
FUZZ_TIME ?= 20000x

LINTS += lint-go lint-segment-layout
TESTS += test-go fuzz-go

# Go knows best what is out of date, so bin/oakum is always handed to it.
.PHONY: bin/oakum segment-layout lint-go lint-segment-layout test-go fuzz-go
bin/oakum:
	$(GO) build -ldflags '-X main.version=$(VERSION)' -o $@ ./agent/cmd/oakum

## Regenerate the Go types of the stats segment
segment-layout:
	layout=$$($(PRINT_SEGMENT_LAYOUT)) && printf '%s\n' "$$layout" > $(SEGMENT_LAYOUT)

lint-segment-layout:
	$(PRINT_SEGMENT_LAYOUT) | diff -u $(SEGMENT_LAYOUT) - || { echo "run 'make segment-layout'" >&2; exit 1; }

# The cache remembers paths, so a shared one would report on the files of another checkout.
export GOLANGCI_LINT_CACHE := $(abspath $(BUILD))/golangci-cache
lint-go: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run ./...

## Test the agent, the webhook and the chart
test-go: bin/oakum bin/liboakum.so
	$(NEED) gcc g++ binutils libc6-dev
	$(GO) test ./agent/... ./injector/...

fuzz-go:
	$(GO) test ./agent/internal/abi -run '^$$' -fuzz '^FuzzAnySegment' -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x
	$(GO) test ./agent/internal/abi -run '^$$' -fuzz '^FuzzAnySnapshot' -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x
