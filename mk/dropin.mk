# Real programs under glibc and under each mode, with a library that spills at every chance.
# `make dropin-programs RUN='redis git'` and `make dropin-cpython RUN=test_dict` run some of them,
# and MODES='reclaim quarantine' picks modes.
DROPIN := allocator/test/dropin
DROPIN_LIBRARY := $(BUILD)/eager/liboakum.so
DROPIN_WITNESS := $(ALLOCATOR_TEST_BUILD)/glibc/dropin/witness
DROPIN_RESULTS := $(BUILD)/dropin/cpython
# CPython's suite also runs on a newer version. Debian has none, and conda-forge's lack their tests.
DROPIN_NEWER_PYTHON ?= $(lastword $(sort $(wildcard $(HOME)/.pyenv/versions/3.1[2-4].*/bin/python3)))
dropin_script = /usr/bin/python3 -Bu $(DROPIN)/$(1) --library $(DROPIN_LIBRARY) --witness $(DROPIN_WITNESS) \
	$(addprefix --mode=,$(MODES))

$(DROPIN_WITNESS): %: %.o $(call allocator_test_objects,glibc,support/*)
	@$(CXX) -pthread -Wl,--as-needed $^ -o $@

.PHONY: dropin dropin-programs dropin-cpython test-dropin
## Compare many real programs, and CPython's suite, with glibc
dropin: dropin-programs dropin-cpython
soak: dropin test-hazards-musl
TESTS += test-dropin test-hazards known-differences

## Compare Redis and git with their runs under glibc
test-dropin: $(DROPIN_LIBRARY) $(DROPIN_WITNESS)
	@$(NEED) python3 redis-server git
	$(call dropin_script,against_glibc.py) redis
	$(call dropin_script,against_glibc.py) --mode=tolerate --mode=observe git

.PHONY: dropin-headers
lint-clang-tidy dropin-programs: | dropin-headers
dropin-headers:
	@$(NEED) libboost-context-dev

dropin-programs: $(DROPIN_LIBRARY) $(DROPIN_WITNESS)
	@$(NEED) python3 iproute2 stress-ng redis-server postgresql nginx squid git g++ default-jdk-headless
	@$(NEED) python3-greenlet ruby openssh-server chromium qemu-system-x86
	@command -v node >/dev/null || $(NEED) nodejs
	$(DROPIN)/loopback-only $(call dropin_script,against_glibc.py) $(RUN)

# Results are kept until the library changes, so an interrupted run carries on where it stopped.
$(DROPIN_RESULTS)/begun: $(BUILD)/dense/liboakum.so
	rm -rf $(@D)
	mkdir -p $(@D)
	touch $@

dropin-cpython: DROPIN_LIBRARY := $(BUILD)/dense/liboakum.so
dropin-cpython: $(DROPIN_RESULTS)/begun $(DROPIN_WITNESS)
	@$(NEED) python3 iproute2 libpython3.11-testsuite
	@[[ -n '$(DROPIN_NEWER_PYTHON)' ]] || { echo "install Python 3.12 to 3.14 with pyenv, or set DROPIN_NEWER_PYTHON to one" >&2; exit 1; }
	for python in /usr/bin/python3 $(DROPIN_NEWER_PYTHON); do \
		$(DROPIN)/loopback-only $(call dropin_script,cpython.py) --results $(DROPIN_RESULTS) --python $$python $(RUN); \
	done

# Small programs that each do one dangerous thing to their own process. Those in known/ try the ways
# in which a mapping of a file is known to differ from anonymous memory.
HAZARDS := $(ALLOCATOR_TEST)/hazards
HAZARDS_CHECKED := $(call allocator_test_programs,musl,hazards/*)
HAZARDS_RELEASED := $(call allocator_test_programs,glibc,hazards/*) \
	$(call allocator_test_programs,glibc,hazards/glibc/*)
HAZARDS_KNOWN := $(call allocator_test_programs,glibc,hazards/known/*)
HAZARDS_GLIBC := $(ALLOCATOR_TEST_BUILD)/glibc/hazards

$(addsuffix .o,$(HAZARDS_CHECKED) $(HAZARDS_RELEASED) $(HAZARDS_KNOWN)): $(HAZARDS)/hazard.h
$(HAZARDS_GLIBC)/glibc/failures.o: ALLOCATOR_TEST_FLAGS += -fexceptions
$(HAZARDS_GLIBC)/glibc/pinned_buffers.o lint-clang-tidy: | hazard-headers
$(HAZARDS_GLIBC)/known/late_inline_calls: | $(ALLOCATOR_TEST_BUILD)/glibc/plugins/inline_fork.so
$(HAZARDS_GLIBC)/glibc/no_libc: | $(HAZARDS_GLIBC)/without_libc

.PHONY: hazard-headers test-hazards test-hazards-musl known-differences
hazard-headers:
	@$(NEED) liburing-dev libseccomp-dev

$(HAZARDS_RELEASED) $(HAZARDS_KNOWN): %: %.o $(call allocator_test_objects,glibc,support/*) | hazard-headers
	@$(CXX) -pthread -Wl,--as-needed $^ -luring -lseccomp -o $@ \
		-Wl,-rpath,$(abspath $(ALLOCATOR_TEST_BUILD))/glibc/plugins

$(HAZARDS_CHECKED): %: %.o $(call allocator_test_objects,musl,support/*)
	@$(ALLOCATOR_TEST_CXX_musl) -pthread $^ -o $@

$(HAZARDS_GLIBC)/without_libc: $(HAZARDS)/without_libc.c | allocator-test-compilers
	@mkdir -p $(@D)
	@$(CC) -nostdlib -fPIE -pie $< -o $@

## Test programs that do dangerous things
test-hazards: bin/liboakum.so $(HAZARDS_RELEASED)
	@JOBS=$${JOBS:-16} $(ALLOCATOR_TEST)/run --preload $^

## Test the portable hazards on musl
test-hazards-musl: $(BUILD)/checked/liboakum.so $(HAZARDS_CHECKED)
	@$(ALLOCATOR_TEST)/run --preload $^

## Test where a file mapping could differ from anonymous memory
known-differences: bin/liboakum.so $(HAZARDS_KNOWN)
	@JOBS=$${JOBS:-16} $(ALLOCATOR_TEST)/run --preload $^
