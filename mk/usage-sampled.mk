# The cost of specimens; see docs/usage-sampled.md. Their tests are part of test-allocator.
USAGE_SAMPLED_FLAGS ?=

BENCHES += bench-usage-sampled

.PHONY: bench-usage-sampled
bench-usage-sampled: bin/liboakum.so bin/oakum
	@$(NEED) python3 redis-server redis-tools nginx wrk sqlite3
	$(BENCH_PYTHON) allocator/bench/usage_sampled.py $^ $(USAGE_SAMPLED_FLAGS)

$(foreach libc,glibc musl,$(call allocator_test_objects,$(libc),behaviour/specimens)) \
	$(call allocator_test_objects,glibc,hazards/glibc/specimens): $(ALLOCATOR_TEST)/behaviour/specimens.h

bench-usage-agreement: bin/oakum
