# Adoption; see docs/architecture.md. test-adoption takes RUN=pattern.
ADOPTION_TESTS := $(call allocator_test_programs,glibc,adoption/*)
ADOPTION_RACE := $(ALLOCATOR_TEST_BUILD)/glibc/adoption/race

$(addsuffix .o,$(ADOPTION_TESTS)): $(ALLOCATOR_TEST)/adoption/cold_block.h $(ALLOCATOR_TEST)/compaction/sparse_heap.h
$(ADOPTION_TESTS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

.PHONY: test-adoption soak-adoption bench-savings
BENCHES += bench-savings
TESTS += test-adoption
soak: soak-adoption

## Test that cold memory of any shape leaves RAM
test-adoption: $(BUILD)/checked/liboakum.so $(ADOPTION_TESTS)
	@$(ALLOCATOR_TEST)/run --preload $^

# Not through the test runner, whose time limit is shorter.
## Race a million adopted pages
soak-adoption: $(BUILD)/eager/liboakum.so $(ADOPTION_RACE)
	dir=$$(mktemp -d -p /var/tmp) && trap 'rm -rf "$$dir"' EXIT && \
		OAKUM_STATS_DIR=$$dir OAKUM_SPILL_DIR=$$dir OAKUM_MEMORY_TARGET=1 ADOPTED_PAGES=1000000 \
		LD_PRELOAD=$(abspath $<) $(ADOPTION_RACE) writers_calls_direct_io_and_forks_race_adoption_unharmed

## Measure what a target saves in healthy services
bench-savings: bin/liboakum.so
	@$(NEED) python3 util-linux-extra redis-server postgresql clangd python3-flask python3-numpy \
		python3-sqlalchemy python3-aiohttp python3-matplotlib
	$(BENCH_PYTHON) allocator/bench/savings.py --library $< $(SAVINGS_FLAGS)
