# `make test-allocator RUN=pattern` runs some of the allocator's tests; SEED=n varies the random ones.
ALLOCATOR_TEST := allocator/test
ALLOCATOR_TEST_BUILD := $(BUILD)/test
ALLOCATOR_TEST_HEADERS := $(wildcard allocator/abi/*.h $(ALLOCATOR_TEST)/support/*.h \
	$(ALLOCATOR_TEST)/walk/*.h)
ALLOCATOR_TEST_LANGUAGE := -std=c++20 -Iallocator -Iallocator/src -I$(ALLOCATOR_TEST)

# Without built-ins, so that the compiler removes no call to the allocator.
ALLOCATOR_TEST_FLAGS = $(ALLOCATOR_TEST_LANGUAGE) -O1 -g -fPIC -fno-builtin -fno-exceptions \
	-fno-rtti -Wall -Wextra -pthread
ALLOCATOR_TEST_CXX_glibc = $(CXX)
ALLOCATOR_TEST_CXX_musl = musl-gcc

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
	@$$(ALLOCATOR_TEST_CXX_$(1)) -pthread -Wl,--as-needed $$(filter %.o,$$^) -ldl -o $$@
endef
$(foreach libc,glibc musl,$(eval $(call allocator_test_rules,$(libc))))

# The walk needs the checked library. The behaviours see each build under one libc.
ALLOCATOR_TESTS_CHECKED := $(call allocator_test_programs,glibc,walk/walk) \
	$(call allocator_test_programs,musl,walk/walk) $(call allocator_test_programs,musl,behaviour/*)
ALLOCATOR_TESTS_RELEASED := $(call allocator_test_programs,glibc,behaviour/*) \
	$(call allocator_test_programs,glibc,behaviour/glibc/*)

.PHONY: test-allocator
TESTS += test-allocator
test-allocator: bin/liboakum.so $(BUILD)/checked/liboakum.so $(ALLOCATOR_TESTS_CHECKED) \
		$(ALLOCATOR_TESTS_RELEASED)
	@$(ALLOCATOR_TEST)/run --preload $(BUILD)/checked/liboakum.so $(ALLOCATOR_TESTS_CHECKED) \
		--preload bin/liboakum.so $(ALLOCATOR_TESTS_RELEASED)
