# The allocator's tests in other surroundings. Both are part of `make soak`, and take RUN=pattern.
.PHONY: test-tsan test-arm64
soak: test-tsan test-arm64

TSAN := $(ALLOCATOR_TEST)/tsan
TSAN_BUILD := $(ALLOCATOR_TEST_BUILD)/tsan
TSAN_SOURCES := $(filter-out allocator/src/entry/% %/os/thread.cc %/pause/pause.cc %/spill/inline_calls.cc,$(ALLOCATOR_SOURCES)) \
	$(addprefix allocator/src/entry/,features.cc fork_gate.cc introspection.cc malloc.cc)
TSAN_FLAGS := $(ALLOCATOR_TEST_LANGUAGE) -O1 -g1 -fsanitize=thread -fno-exceptions -fno-lifetime-dse \
	-DOAKUM_CHECKED -DOAKUM_EAGER -fno-builtin -include $(TSAN)/renamed.h

# The pragmas do not reach a function that is named by an asm label.
$(TSAN_BUILD)/allocator.o: $(TSAN_SOURCES) $(ALLOCATOR_HEADERS) | allocator-test-compilers
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $(TSAN_SOURCES:allocator/src/%=%) | $(CXX) $(TSAN_FLAGS) -x c++ -c - -o $@
	@objcopy $$(awk '/redefine_extname/ { print "--redefine-sym", $$3 "=" $$4 }' $(TSAN)/renamed.h) $@

$(TSAN_BUILD)/races: $(wildcard $(TSAN)/*.cc) $(TSAN_BUILD)/allocator.o \
		$(call allocator_test_objects,glibc,support/*)
	@$(CXX) $(TSAN_FLAGS) -pthread -Wl,--wrap=getauxval $^ -o $@

# The sanitizer cannot cope with as much address randomisation as recent kernels have.
# With a shorter history it loses the stacks that the suppressions match.
## Test the allocator under ThreadSanitizer
test-tsan: $(TSAN_BUILD)/races
	@TSAN_OPTIONS='halt_on_error=1 history_size=7 suppressions=$(TSAN)/suppressions' \
		setarch --addr-no-randomize $(ALLOCATOR_TEST)/run $<

# qemu-user is started by name, so no handler for foreign programs is registered. With larger pages
# it still shows the page map in the host's, so only the fast heap is tested there.
ARM64_BUILD := $(BUILD)/arm64
ARM64_LIBRARY := $(ARM64_BUILD)/checked/liboakum.so
ARM64_TESTS := $(ARM64_BUILD)/test/glibc
ARM64_PROGRAMS := $(ALLOCATOR_UNIT_TESTS:$(BUILD)/%=$(ARM64_BUILD)/%) \
	$(addprefix $(ARM64_TESTS)/behaviour/,api fork large_thread_local)

## Test the allocator on arm64, under qemu-user
test-arm64:
	@$(NEED) g++-aarch64-linux-gnu qemu-user
	@$(MAKE) --silent BUILD=$(ARM64_BUILD) CXX=aarch64-linux-gnu-g++ \
		$(ARM64_LIBRARY) $(ARM64_PROGRAMS) $(ARM64_TESTS)/walk/walk
	@$(ALLOCATOR_TEST)/emulate $(ARM64_LIBRARY) $(ARM64_PROGRAMS)
	@for bytes in 16384 65536; do \
		PAGE_BYTES=$$bytes RUN='api|one_thread_keeps_to_the_model$$' $(ALLOCATOR_TEST)/emulate \
			$(ARM64_LIBRARY) $(ARM64_TESTS)/behaviour/api $(ARM64_TESTS)/walk/walk; \
	done
