# The allocator against its peers; see docs/benchmarks.md.
BENCH := $(BUILD)/bench
BENCH_FLAGS ?=
COMMANDS_FLAGS ?=
BENCH_PYTHON := PYTHONPATH=e2e/demo /usr/bin/python3 -B -u

TESTS += test-instructions test-start-up
BENCHES += bench-allocator bench-commands

.PHONY: test-instructions test-start-up bench-allocator bench-commands
## Count the instructions of malloc and free
test-instructions: bin/liboakum.so $(BENCH)/patterns
	@$(NEED) python3 valgrind libmimalloc2.0
	$(BENCH_PYTHON) allocator/bench/instructions.py --library bin/liboakum.so --patterns $(BENCH)/patterns

## Count the page faults of loading the library
test-start-up: bin/liboakum.so $(BENCH)/empty.so
	@$(NEED) python3
	$(BENCH_PYTHON) allocator/bench/faults.py --library bin/liboakum.so --empty $(BENCH)/empty.so

## Compare speed and memory with other allocators
bench-allocator: bin/oakum bin/liboakum.so $(addprefix $(BENCH)/,patterns spawn empty.so mimalloc_names.so)
	@$(NEED) python3 python3-matplotlib valgrind util-linux-extra libjemalloc2 libmimalloc2.0 \
		libtcmalloc-minimal4 redis-server redis-tools nginx wrk sqlite3 perl jq ruby nodejs postgresql \
		rocksdb-tools
	$(BENCH_PYTHON) allocator/bench/compare.py --bin bin --built $(BENCH) $(BENCH_FLAGS)

## Time the commands on ordinary and large inputs
bench-commands: bin/oakum bin/liboakum.so $(BENCH)/compile_me.o $(BENCH)/lose_lists.o
	@$(NEED) python3 binutils util-linux-extra
	$(BENCH_PYTHON) allocator/bench/commands.py --bin bin --built $(BENCH) $(COMMANDS_FLAGS)

$(BENCH)/%.o: allocator/bench/workloads/%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O1 -g -Wall -Wextra -c $< -o $@

$(BENCH)/patterns $(BENCH)/spawn: $(BENCH)/%: allocator/bench/workloads/%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -fno-plt -pthread -Iallocator/test $< -o $@

$(BENCH)/empty.so:
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -x c /dev/null -o $@

# Debian's are years older.
$(BENCH)/peers/installed:
	@[[ -n '$(MICROMAMBA)' ]] || { echo "the peers come from conda-forge: install micromamba, or set MICROMAMBA to its path" >&2; exit 1; }
	$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge \
		--no-deps mimalloc=3.4.1 gperftools=2.18.1
	touch $@

$(BENCH)/mimalloc_names.so: allocator/bench/workloads/mimalloc_names.c $(BENCH)/peers/installed
	$(CC) -shared -nostdlib $< $(BENCH)/peers/lib/libmimalloc.so -Wl,-z,now,-rpath,'$$ORIGIN/peers/lib' -o $@
