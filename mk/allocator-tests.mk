# `make test-allocator RUN=pattern` runs some of the allocator's tests; SEED=n varies the random ones.
ALLOCATOR_TEST := allocator/test
ALLOCATOR_TEST_BUILD := $(BUILD)/test
ALLOCATOR_TEST_HEADERS := $(wildcard allocator/abi/*.h $(ALLOCATOR_TEST)/support/*.h \
	$(ALLOCATOR_TEST)/walk/*.h $(ALLOCATOR_TEST)/unit/*.h)
ALLOCATOR_TEST_LANGUAGE := -std=c++20 -Iallocator -Iallocator/src -I$(ALLOCATOR_TEST)

# Without built-ins, so that the compiler removes no call to the allocator.
ALLOCATOR_TEST_FLAGS = $(ALLOCATOR_TEST_LANGUAGE) -O1 -g -fPIC -fno-builtin -fno-exceptions \
	-fno-rtti -fno-threadsafe-statics -Wall -Wextra -pthread
ALLOCATOR_TEST_CXX_glibc = $(CXX)
# Debian's wrapper leaves out the index of unwind tables, which Alpine's programs have.
ALLOCATOR_TEST_CXX_musl = musl-gcc -Wl,--eh-frame-hdr

# The objects of one libc for some source files, or for all those in a folder.
allocator_test_objects = $(patsubst $(ALLOCATOR_TEST)/%.cc,$(ALLOCATOR_TEST_BUILD)/$(1)/%.o,\
	$(wildcard $(ALLOCATOR_TEST)/$(2).cc))
allocator_test_programs = $(basename $(call allocator_test_objects,$(1),$(2)))

.PHONY: allocator-test-compilers
allocator-test-compilers:
	@$(NEED) g++ musl-tools

define allocator_test_rules
$(ALLOCATOR_TEST_BUILD)/$(1)/%.o: $(ALLOCATOR_TEST)/%.cc $(ALLOCATOR_TEST_HEADERS) | allocator-test-compilers
	@mkdir -p $$(@D)
	@$$(ALLOCATOR_TEST_CXX_$(1)) $$(ALLOCATOR_TEST_FLAGS) -c $$< -o $$@

$(ALLOCATOR_TEST_BUILD)/$(1)/walk/walk: $(call allocator_test_objects,$(1),walk/*)
$(call allocator_test_programs,$(1),walk/walk) $(call allocator_test_programs,$(1),behaviour/*) \
		$(call allocator_test_programs,$(1),behaviour/glibc/*): \
		%: %.o $(call allocator_test_objects,$(1),support/*)
	@$$(ALLOCATOR_TEST_CXX_$(1)) -pthread -Wl,--as-needed $$^ -ldl -o $$@ \
		-Wl,-rpath,$(abspath $(ALLOCATOR_TEST_BUILD))/$(1)/plugins

$(ALLOCATOR_TEST_BUILD)/$(1)/plugins/%.so: $(ALLOCATOR_TEST_BUILD)/$(1)/plugins/%.o
	@$$(ALLOCATOR_TEST_CXX_$(1)) -shared -Wl,--as-needed,-soname,$$(@F) $$< -o $$@

$(ALLOCATOR_TEST_BUILD)/$(1)/behaviour/loader: $(ALLOCATOR_TEST_BUILD)/$(1)/plugins/early_and_late.so \
	| $(ALLOCATOR_TEST_BUILD)/$(1)/plugins/c_library.so
.SECONDARY: $(call allocator_test_objects,$(1),plugins/*)
endef
$(foreach libc,glibc musl,$(eval $(call allocator_test_rules,$(libc))))

$(ALLOCATOR_TEST_BUILD)/glibc/behaviour/glibc/deep_binding: \
	| $(ALLOCATOR_TEST_BUILD)/glibc/plugins/c_library.so
$(ALLOCATOR_TEST_BUILD)/glibc/behaviour/glibc/late_cxx_runtime: \
	| $(ALLOCATOR_TEST_BUILD)/glibc/plugins/cxx_library.so
$(foreach source,behaviour/glibc/operator_new behaviour/glibc/replaced_new \
	behaviour/glibc/like_glibc plugins/cxx_library,\
	$(call allocator_test_objects,glibc,$(source))): ALLOCATOR_TEST_FLAGS += -fexceptions

# Unit tests link just the sources that they test, optimised and without frame pointers.
ALLOCATOR_UNIT_TESTS := $(call allocator_test_programs,glibc,unit/*)
$(ALLOCATOR_UNIT_TESTS): $(ALLOCATOR_TEST_BUILD)/glibc/%: $(ALLOCATOR_TEST)/%.cc \
		$(wildcard allocator/src/*/*.h) $(ALLOCATOR_TEST_HEADERS) \
		$(call allocator_test_objects,glibc,support/harness)
	@mkdir -p $(@D)
	@$(CXX) $(ALLOCATOR_TEST_FLAGS) -O2 -fomit-frame-pointer $(filter-out %.h,$^) -o $@
$(ALLOCATOR_TEST_BUILD)/glibc/unit/quantity: allocator/src/base/quantity.cc
$(ALLOCATOR_TEST_BUILD)/glibc/unit/machine_code: allocator/src/spill/machine_code.cc
$(ALLOCATOR_TEST_BUILD)/glibc/unit/ageing: allocator/src/spill/ageing_policy.cc
$(ALLOCATOR_TEST_BUILD)/glibc/unit/symbols: $(addprefix allocator/src/os/,symbols.cc memory.cc own_memory.cc)
$(ALLOCATOR_TEST_BUILD)/glibc/unit/unwinder: allocator/src/os/memory.cc allocator/src/os/own_memory.cc \
	$(addprefix allocator/src/sites/,eh_frame.cc modules.cc unwinder.cc)

# The walk needs the checked library. The behaviours see each build under one libc.
ALLOCATOR_TESTS_CHECKED := $(call allocator_test_programs,glibc,walk/walk) \
	$(call allocator_test_programs,musl,walk/walk) $(call allocator_test_programs,musl,behaviour/*)
ALLOCATOR_TESTS_RELEASED := $(call allocator_test_programs,glibc,behaviour/*) \
	$(call allocator_test_programs,glibc,behaviour/glibc/*)

.PHONY: test-allocator
TESTS += test-allocator
## Test the allocator's units and behaviours, on glibc and musl
test-allocator: bin/liboakum.so $(BUILD)/checked/liboakum.so $(ALLOCATOR_UNIT_TESTS) \
		$(ALLOCATOR_TESTS_CHECKED) $(ALLOCATOR_TESTS_RELEASED)
	@$(ALLOCATOR_TEST)/run $(ALLOCATOR_UNIT_TESTS) \
		--preload $(BUILD)/checked/liboakum.so $(ALLOCATOR_TESTS_CHECKED) \
		--preload bin/liboakum.so $(ALLOCATOR_TESTS_RELEASED)

.PHONY: lint-dependencies lint-library lint-clang-format lint-clang-tidy
LINTS += lint-dependencies lint-library lint-clang-format lint-clang-tidy

lint-dependencies:
	mk/scripts/check-dependencies

lint-library: bin/liboakum.so
	@$(NEED) binutils
	mk/scripts/check-library $<

lint-clang-format:
	@$(NEED) git clang-format
	git ls-files -z '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror

# Headers are checked through the files that include them. The analyser would spend minutes on the
# tests' random loops, so it gets a smaller budget there.
CLANG_TIDY = xargs -0 -P $$(nproc) -I FILE clang-tidy --quiet FILE -- -fno-caret-diagnostics
CLANG_TIDY_TESTS = $(CLANG_TIDY) $(ALLOCATOR_TEST_LANGUAGE) -fsized-deallocation \
	-Xclang -analyzer-config -Xclang max-nodes=10000
lint-clang-tidy:
	@$(NEED) git g++ clang-tidy
	git ls-files -z 'allocator/src/*.cc' | $(CLANG_TIDY) $(ALLOCATOR_LANGUAGE) -DOAKUM_CHECKED
	git ls-files -z 'injector/*.cc' | $(CLANG_TIDY) $(ALLOCATOR_LANGUAGE) -ffreestanding
	git ls-files -z '*.cc' ':!allocator/src' ':!injector' | $(CLANG_TIDY_TESTS)
	git ls-files -z '*.c' | $(CLANG_TIDY)
