# The allocator against its peers; see docs/benchmarks.md.
BENCH := $(BUILD)/bench
BENCH_FLAGS ?=
BENCH_PYTHON := PYTHONPATH=e2e/demo /usr/bin/python3 -B -u

TESTS += test-instructions test-start-up
BENCHES += bench-allocator

.PHONY: test-instructions test-start-up bench-allocator
## Count the instructions of malloc and free
test-instructions: bin/liboakum.so $(BENCH)/patterns
	@$(NEED) python3 valgrind libmimalloc2.0
	$(BENCH_PYTHON) allocator/bench/instructions.py --library bin/liboakum.so --patterns $(BENCH)/patterns

## Count the page faults of loading the library
test-start-up: bin/liboakum.so $(BENCH)/empty.so
	@$(NEED) python3
	$(BENCH_PYTHON) allocator/bench/faults.py --library bin/liboakum.so --empty $(BENCH)/empty.so

## Compare speed and memory with other allocators
bench-allocator: bin/oakum bin/liboakum.so $(addprefix $(BENCH)/,patterns spawn empty.so)
	@$(NEED) python3 python3-matplotlib valgrind util-linux-extra libjemalloc2 libmimalloc2.0 \
		libtcmalloc-minimal4 redis-server redis-tools nginx wrk sqlite3 perl
	$(BENCH_PYTHON) allocator/bench/compare.py --bin bin --built $(BENCH) $(BENCH_FLAGS)

$(BENCH)/patterns $(BENCH)/spawn: $(BENCH)/%: allocator/bench/workloads/%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -fno-plt -pthread -Iallocator/test $< -o $@

$(BENCH)/empty.so:
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -x c /dev/null -o $@
