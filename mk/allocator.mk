ALLOCATOR_SOURCES := $(sort $(wildcard allocator/src/*/*.cc))
ALLOCATOR_HEADERS := $(wildcard allocator/abi/*.h allocator/src/*/*.h)
ALLOCATOR_LANGUAGE := -std=c++20 -Iallocator -Iallocator/src -fno-exceptions -fno-rtti

# No runtime and no libc to link against, so that one file loads under glibc and musl alike. The
# service threads have no thread-local storage for a stack protector, and cannot bind lazily.
# Fewer segments load sooner. Records count on the zeroed memory that they are constructed in.
ALLOCATOR_FLAGS = $(ALLOCATOR_LANGUAGE) -O2 -g -fPIC -fvisibility=hidden -Wall -Wextra \
	-fno-threadsafe-statics -fno-lifetime-dse -fno-stack-protector -U_FORTIFY_SOURCE -fno-math-errno -fno-plt \
	-fasynchronous-unwind-tables -ffile-prefix-map=$(CURDIR)=. \
	$(addprefix -fno-builtin-,malloc calloc realloc free) \
	$(if $(findstring aarch64,$(shell $(CXX) -dumpmachine)),-mno-outline-atomics)
ALLOCATOR_LINK := -shared -nostdlib -flto -flto-partition=one -Wl,-soname,liboakum.so \
	-Wl,-z,now,-z,noseparate-code,-z,relro,-z,nodelete,-z,noexecstack,--build-id,--eh-frame-hdr -lgcc

# Compiled as one unit, which is four times as quick as file by file.
# Renamed into place, because programs may be running on the old file.
bin/liboakum.so $(BUILD)/checked/liboakum.so $(BUILD)/eager/liboakum.so $(BUILD)/dense/liboakum.so: \
		$(ALLOCATOR_SOURCES) $(ALLOCATOR_HEADERS) mk/allocator.mk
	@command -v $(firstword $(CXX)) >/dev/null || $(NEED) g++
	@mkdir -p $(@D)
	@echo "building $@"
	@printf '#include "%s"\n' $(ALLOCATOR_SOURCES:allocator/src/%=%) | \
		$(CXX) $(ALLOCATOR_FLAGS) $(CXXFLAGS) -x c++ - $(ALLOCATOR_LINK) -o $@.$$$$ && mv $@.$$$$ $@

# The same library with every invariant asserted.
$(BUILD)/checked/liboakum.so: CXXFLAGS += -DOAKUM_CHECKED
# And with thresholds so low that any program routes and spills all the time.
$(BUILD)/eager/liboakum.so: CXXFLAGS += -DOAKUM_CHECKED -DOAKUM_EAGER
# And sampling a hundred times as often as usual.
$(BUILD)/dense/liboakum.so: CXXFLAGS += -DOAKUM_CHECKED -DOAKUM_EAGER -DOAKUM_DENSE
