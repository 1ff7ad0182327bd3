# Usage profiles: scores, findings and diffs. Their tests are part of test-go.
USAGE_LAYOUT := agent/internal/abi/usage_layout.go
PRINT_USAGE_LAYOUT = $(GO) run ./agent/internal/abi/gen -header usage.h < allocator/abi/usage.h

LINTS += lint-usage-layout

.PHONY: usage-layout lint-usage-layout
## Regenerate the Go types of usage profiles
usage-layout:
	layout=$$($(PRINT_USAGE_LAYOUT)) && printf '%s\n' "$$layout" > $(USAGE_LAYOUT)

lint-usage-layout:
	$(PRINT_USAGE_LAYOUT) | diff -u $(USAGE_LAYOUT) - || { echo "run 'make usage-layout'" >&2; exit 1; }

.PHONY: usage-test-compilers
usage-test-compilers:
	@$(NEED) clang-14

test-go: bin/liboakum-exact.so usage-test-compilers

# Two services on real libraries, each built as usual and with the flags of `oakum cflags`.
USAGE_PROGRAMS := agent/test/usage/programs
USAGE_FLAGS ?=

define usage_service_rules
$(BUILD)/usage/$(1)/duktape.o: $(3) | exact-bench-sources $(4)
	@mkdir -p $$(@D)
	$(CC) -O2 -g $(2) -c /usr/share/duktape/duktape.c -o $$@
$(BUILD)/usage/$(1)/duktape: $(USAGE_PROGRAMS)/duktape.c $(USAGE_PROGRAMS)/pace.h $(BUILD)/usage/$(1)/duktape.o
	@mkdir -p $$(@D)
	$(CC) -O2 -g $(2) $$(filter-out %.h,$$^) -lm -o $$@
$(BUILD)/usage/$(1)/nlohmann: $(USAGE_PROGRAMS)/nlohmann.cc $(USAGE_PROGRAMS)/pace.h $(3) | exact-bench-sources $(4)
	@mkdir -p $$(@D)
	$(CXX) -O2 -g $(2) $$< -o $$@
endef
$(eval $(call usage_service_rules,plain))
$(eval $(call usage_service_rules,exact,$$(EXACT_CFLAGS),$(EXACT_COMPILER_FILES),bin/liboakum-exact.so))

BENCHES += bench-usage-agreement bench-usage-open

.PHONY: bench-usage-agreement bench-usage-open
## Compare sampled usage profiles with exact ones
bench-usage-agreement: bin/liboakum.so $(foreach kind,plain exact,$(addprefix $(BUILD)/usage/$(kind)/,duktape nlohmann))
	$(GO) test ./agent/test/usage -run '^$$' -bench Agreement -benchtime 1x -built $(BUILD)/usage $(USAGE_FLAGS)

## Time opening a large usage profile
bench-usage-open:
	$(GO) test ./agent/internal/report/usage -run '^$$' -bench Open -benchtime 5x -benchmem
lint-clang-tidy: exact-bench-sources
