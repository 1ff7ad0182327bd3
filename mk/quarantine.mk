# OAKUM_QUARANTINE=true; see docs/reclaim-and-quarantine.md. The tests take RUN=pattern.
QUARANTINE_TESTS := $(call allocator_test_programs,glibc,quarantine/*)

$(addsuffix .o,$(QUARANTINE_TESTS)): $(ALLOCATOR_TEST)/quarantine/victims.h \
	$(ALLOCATOR_TEST)/scan/spoiling.h
$(QUARANTINE_TESTS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

.PHONY: test-quarantine bench-quarantine
TESTS += test-quarantine
BENCHES += bench-quarantine

## Test the quarantine
test-quarantine: $(BUILD)/checked/liboakum.so $(QUARANTINE_TESTS)
	@JOBS=$${JOBS:-12} $(ALLOCATOR_TEST)/run --preload $^

## Measure the quarantine's cost
bench-quarantine: bin/liboakum.so
	@$(NEED) python3 g++ util-linux-extra redis-server redis-tools nginx wrk sqlite3
	@mkdir -p $(BENCH)
	$(BENCH_PYTHON) allocator/bench/quarantine.py --library $< --built $(BENCH) $(BENCH_FLAGS)
