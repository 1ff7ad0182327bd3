# Reachability scans; see docs/reachability.md. They need pauses, which only x86-64 has.
SCAN_TEST := $(ALLOCATOR_TEST)/scan
SCAN_TESTS := $(call allocator_test_programs,glibc,scan/*)

.PHONY: test-scan
ifeq ($(shell uname -m),x86_64)
TESTS += test-scan
endif

$(addsuffix .o,$(SCAN_TESTS)): $(wildcard $(SCAN_TEST)/*.h)
$(SCAN_TESTS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

test-scan: $(BUILD)/checked/liboakum.so $(SCAN_TESTS)
	@JOBS=$${JOBS:-16} $(ALLOCATOR_TEST)/run --preload $^
