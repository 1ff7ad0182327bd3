# Virtual compaction; see docs/architecture.md. Both targets take RUN=pattern.
COMPACTION_TESTS := $(call allocator_test_programs,glibc,compaction/*)
COMPACTION_RACE := $(ALLOCATOR_TEST_BUILD)/glibc/compaction/race

$(addsuffix .o,$(COMPACTION_TESTS)): $(ALLOCATOR_TEST)/compaction/sparse_heap.h
$(COMPACTION_TESTS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@
$(ALLOCATOR_TEST_BUILD)/glibc/unit/old_pages: allocator/src/os/memory.cc
$(ALLOCATOR_TEST_BUILD)/glibc/unit/merging: allocator/src/compaction/merging_policy.cc

.PHONY: test-compaction soak-compaction bench-compaction
TESTS += test-compaction
BENCHES += bench-compaction
soak: soak-compaction

## Test merging pages
test-compaction: $(BUILD)/checked/liboakum.so $(filter-out %/bench,$(COMPACTION_TESTS))
	@JOBS=$${JOBS:-16} $(ALLOCATOR_TEST)/run --preload $^

# Not through the test runner, whose time limit is shorter.
## Race a million merged pages
soak-compaction: $(BUILD)/eager/liboakum.so $(COMPACTION_RACE)
	stats=$$(mktemp -d) && trap 'rm -rf "$$stats"' EXIT && \
		OAKUM_STATS_DIR=$$stats OAKUM_SPILL_LIMIT=0 MERGED_PAGES=1000000 LD_PRELOAD=$(abspath $<) \
		$(COMPACTION_RACE) writers_calls_and_forks_race_merges_unharmed

## Time the pauses of merges
bench-compaction: bin/liboakum.so $(ALLOCATOR_TEST_BUILD)/glibc/compaction/bench
	stats=$$(mktemp -d) && trap 'rm -rf "$$stats"' EXIT && \
		OAKUM_STATS_DIR=$$stats OAKUM_SPILL_LIMIT=0 OAKUM_STALE_AFTER=5s LD_PRELOAD=$(abspath $<) \
		$(word 2,$^) measure_merging_pauses
