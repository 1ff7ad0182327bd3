# The pause by itself; see docs/architecture.md. Only x86-64 has one.
PAUSE_TEST := allocator/test/pause
PAUSE_BUILD := $(BUILD)/test/glibc/pause
PAUSE_SOURCES := $(wildcard allocator/src/pause/*.cc) \
	$(addprefix allocator/src/,entry/pause_notes.cc os/memory.cc os/own_memory.cc os/proc_thread.cc os/symbols.cc)
PAUSE_TESTS := $(addprefix $(PAUSE_BUILD)/,confinement races tracer waits)

.PHONY: test-pause bench-pause
ifeq ($(shell uname -m),x86_64)
TESTS += test-pause
BENCHES += bench-pause
endif

# Built as it is for the library.
$(PAUSE_BUILD)/module.o: $(PAUSE_SOURCES) $(wildcard $(patsubst %,allocator/src/%/*.h,base os pause)) \
		| allocator-test-compilers
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $(PAUSE_SOURCES:allocator/src/%=%) | \
		$(CXX) $(ALLOCATOR_FLAGS) -x c++ -c - -o $@

$(addsuffix .o,$(PAUSE_TESTS) $(PAUSE_BUILD)/bench): $(PAUSE_TEST)/pausing.h allocator/src/pause/pause.h
$(PAUSE_TESTS) $(PAUSE_BUILD)/bench: %: %.o $(PAUSE_BUILD)/module.o \
		$(foreach name,harness process racers,$(call allocator_test_objects,glibc,support/$(name)))
	@$(CXX) -pthread $^ -o $@

## Test pauses
test-pause: $(PAUSE_TESTS)
	@JOBS=$${JOBS:-4} $(ALLOCATOR_TEST)/run $^

## Time empty pauses
bench-pause: $(PAUSE_BUILD)/bench
	$< measure_pauses
