# Lifetime classes and placement; see docs/architecture.md.
$(BUILD)/test/glibc/unit/packing: allocator/src/placement/packing_policy.cc

PLACEMENT_FLAGS ?=
BENCHES += bench-placement

.PHONY: bench-placement
## Measure packing by lifetime
bench-placement: bin/liboakum.so $(BENCH)/fragment
	@$(NEED) python3 util-linux-extra
	$(BENCH_PYTHON) allocator/bench/placement.py --library $< --built $(BENCH) $(PLACEMENT_FLAGS)
