# The cost of sampled objects; see docs/benchmarks.md. Their tests are part of test-allocator.
USAGE_SAMPLED_FLAGS ?=

BENCHES += bench-usage-sampled

.PHONY: bench-usage-sampled
## Measure the cost of sampled usage profiles
bench-usage-sampled: bin/liboakum.so bin/oakum
	@$(NEED) python3 redis-server redis-tools nginx wrk sqlite3
	$(BENCH_PYTHON) allocator/bench/usage_sampled.py $^ $(USAGE_SAMPLED_FLAGS)

$(foreach libc,glibc musl,$(call allocator_test_objects,$(libc),behaviour/sampled_objects)) \
	$(call allocator_test_objects,glibc,hazards/glibc/sampled_objects): $(ALLOCATOR_TEST)/behaviour/sampled_objects.h

bench-usage-agreement: bin/oakum
