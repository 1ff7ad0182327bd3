# Reachability scans; see docs/architecture.md. They need pauses, which only x86-64 has.
SCAN_TEST := $(ALLOCATOR_TEST)/scan
SCAN_TESTS := $(call allocator_test_programs,glibc,scan/*)
SCAN_TOOLS := $(ALLOCATOR_TEST_BUILD)/glibc/scan/tools

.PHONY: test-scan test-scan-valgrind bench-scan
ifeq ($(shell uname -m),x86_64)
TESTS += test-scan test-scan-valgrind
BENCHES += bench-scan
endif

$(addsuffix .o,$(SCAN_TESTS)): $(wildcard $(SCAN_TEST)/*.h)
$(SCAN_TESTS) $(SCAN_TOOLS)/bench: %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

## Test scans and reclaim
test-scan: $(BUILD)/checked/liboakum.so $(SCAN_TESTS)
	@JOBS=$${JOBS:-16} $(ALLOCATOR_TEST)/run --preload $^

$(SCAN_TOOLS)/at_exit.so: $(SCAN_TOOLS)/at_exit.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -shared -pthread -Wl,--as-needed,-Bsymbolic $^ -o $@

## Compare scans with Valgrind
test-scan-valgrind: bin/liboakum.so $(SCAN_TOOLS)/at_exit.so
	@$(NEED) valgrind perl
	@$(SCAN_TEST)/tools/against-valgrind $^

# With no room to spill the heap is anonymous, and otherwise watched. For 10 GB, which needs as much
# RAM: make bench-scan HEAP_MB=10000 SPILL_LIMITS=0
HEAP_MB ?= 100 1000
SPILL_LIMITS ?= 0 20Gi
## Time scans
bench-scan: bin/liboakum.so $(SCAN_TOOLS)/bench
	@stats=$$(mktemp -d) && trap 'rm -rf "$$stats"' EXIT && \
	for megabytes in $(HEAP_MB); do for limit in $(SPILL_LIMITS); do \
		HEAP_MB=$$megabytes OAKUM_SPILL_LIMIT=$$limit OAKUM_SCAN=request OAKUM_STATS_DIR=$$stats \
			OAKUM_STALE_AFTER=2m LD_PRELOAD=$(abspath $<) $(SCAN_TOOLS)/bench measure_scans || exit; \
	done; done
