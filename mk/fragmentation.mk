# Fragmented heaps under the allocator and its peers; see docs/benchmarks.md.
FRAGMENTATION_FLAGS ?=
BENCHES += bench-fragmentation

.PHONY: bench-fragmentation
## Compare fragmented heaps with other allocators
bench-fragmentation: bin/oakum bin/liboakum.so $(BENCH)/fragment $(BENCH)/trimmer.so
	@$(NEED) python3 util-linux-extra libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4 redis-server
	$(BENCH_PYTHON) allocator/bench/fragmentation.py --bin bin --built $(BENCH) $(FRAGMENTATION_FLAGS)

$(BENCH)/fragment: allocator/bench/workloads/fragment.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -fno-plt -Iallocator/test $< -o $@

$(BENCH)/trimmer.so: allocator/bench/workloads/trimmer.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -shared -fPIC -pthread $< -o $@
