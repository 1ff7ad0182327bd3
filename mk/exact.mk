# The runtime and the compiler's files behind `oakum cflags`; see docs/cut-waste.md.
EXACT := allocator/exact
EXACT_BUILD := $(BUILD)/exact
EXACT_SOURCES := $(sort $(wildcard $(EXACT)/*.cc)) $(addprefix allocator/src/,\
	os/memory.cc os/own_memory.cc os/report.cc os/symbols.cc os/thread.cc \
	sites/eh_frame.cc sites/modules.cc)
EXACT_COMPILER_FILES := $(addprefix bin/exact/,flags gcc.specs prelude.h inline_hooks.h bits/c++config.h)

all: bin/liboakum-exact.so

# One unit, like the allocator. Its own loops must not turn into calls to the functions that it wraps.
bin/liboakum-exact.so: $(EXACT_SOURCES) $(wildcard $(EXACT)/*.h) mk/exact.mk \
		allocator/src/stats/snapshot_writer.h \
		$(wildcard allocator/abi/*.h allocator/src/base/*.h allocator/src/os/*.h) | $(EXACT_COMPILER_FILES)
	@command -v $(firstword $(CXX)) >/dev/null || $(NEED) g++
	@echo "building $@"
	@printf '#include "%s"\n' $(EXACT_SOURCES:allocator/%=%) | \
		$(CXX) $(ALLOCATOR_FLAGS) -fno-builtin -fno-tree-loop-distribute-patterns \
		$(if $(findstring x86_64,$(shell $(CXX) -dumpmachine)),-mcx16) $(CXXFLAGS) -x c++ - \
		-shared -nodefaultlibs -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,noexecstack,-z,defs,--build-id \
		-lc -lgcc -o $@.$$$$ && mv $@.$$$$ $@

$(EXACT_COMPILER_FILES): bin/exact/%: $(EXACT)/compiler/%
	@install -D -m 644 $< $@

# The flags have one home, which `oakum cflags` also reads.
EXACT_CFLAGS = $(strip $(subst @DIR@,$(abspath bin),$(shell grep '^-' $(EXACT)/compiler/flags)))

$(EXACT_BUILD)/cflags: $(EXACT)/compiler/flags | bin/liboakum-exact.so
	@mkdir -p $(@D)
	@echo '$(EXACT_CFLAGS)' >$@

# Real programs, each built as usual under plain/ and with the flags under exact/.
EXACT_PROGRAMS := duktape images glyphs nlohmann rapidjson
EXACT_BENCH_FLAGS ?=

.PHONY: exact-bench-sources bench-usage-exact
exact-bench-sources:
	@$(NEED) g++ duktape-dev libstb-dev nlohmann-json3-dev rapidjson-dev fonts-dejavu-core

define exact_program_rules
$(EXACT_BUILD)/$(1)/%: $(EXACT)/bench/%.c $(3) | exact-bench-sources $(4)
	@mkdir -p $$(@D)
	@echo "building $$@"
	@$(CC) -O2 -g $(2) $$< $$(filter %.o,$$^) -lm -o $$@
$(EXACT_BUILD)/$(1)/duktape: $(EXACT_BUILD)/$(1)/duktape.o
$(EXACT_BUILD)/$(1)/duktape.o: $(3) | exact-bench-sources
	@mkdir -p $$(@D)
	@echo "building $$@"
	@$(CC) -O2 -g $(2) -c /usr/share/duktape/duktape.c -o $$@
$(EXACT_BUILD)/$(1)/%: $(EXACT)/bench/%.cc $(3) | exact-bench-sources $(4)
	@mkdir -p $$(@D)
	@echo "building $$@"
	@$(CXX) -O2 -g $(2) $$< -o $$@
endef
$(eval $(call exact_program_rules,plain))
$(eval $(call exact_program_rules,exact,$$(EXACT_CFLAGS),$(EXACT_COMPILER_FILES),bin/liboakum-exact.so))

BENCHES += bench-usage-exact
## Measure the cost of exact usage profiles
bench-usage-exact: bin/liboakum-exact.so \
		$(foreach kind,plain exact,$(addprefix $(EXACT_BUILD)/$(kind)/,$(EXACT_PROGRAMS)))
	@$(NEED) python3
	/usr/bin/python3 -B -u $(EXACT)/bench/slowdown.py $(EXACT_BUILD) $(EXACT_BENCH_FLAGS)
