# OAKUM_MODE=reclaim; see docs/reclaim-and-quarantine.md. `make bench-reclaim RECLAIM_FLAGS='--seconds 300'` runs longer.
RECLAIM := allocator/test/reclaim
RECLAIM_FLAGS ?=

.PHONY: bench-reclaim
BENCHES += bench-reclaim

$(ALLOCATOR_TEST_BUILD)/glibc/unit/suspects: $(addprefix allocator/src/,os/memory.cc os/own_memory.cc \
	os/report.cc $(addprefix heap/,metadata.cc page_map.cc pool.cc pool_suspects.cc quarantine_bitmap.cc))

$(BENCH)/skip_frees.so: $(RECLAIM)/skip_frees.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -shared -fPIC -fno-exceptions -Wl,--as-needed $< -o $@

## Measure servers that leak under reclaim
bench-reclaim: bin/liboakum.so $(DROPIN_WITNESS) $(BENCH)/skip_frees.so
	@$(NEED) python3 iproute2 util-linux-extra redis-server nginx squid
	PYTHONPATH=e2e/demo:allocator/bench:$(DROPIN) $(DROPIN)/loopback-only /usr/bin/python3 -Bu \
		$(RECLAIM)/skipped_frees.py --library bin/liboakum.so --witness $(DROPIN_WITNESS) \
		--shim $(BENCH)/skip_frees.so $(RECLAIM_FLAGS)
