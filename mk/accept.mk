# Black-box tests: workload programs under the built library and CLI, measured from the kernel.
ACCEPT := allocator/test/accept
WORKLOADS := $(BUILD)/accept/leaker $(BUILD)/accept/full_disk

# As distributions build programs: optimised, and without frame pointers. Sibling calls would
# remove the wrappers from the stack.
$(BUILD)/accept/%: $(ACCEPT)/workloads/%.cc $(wildcard $(ACCEPT)/workloads/*.h)
	@$(NEED) g++
	@mkdir -p $(@D)
	g++ -std=c++20 -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread \
	  -Wall -Wextra -Werror -o $@ $<

# The workloads are paced and mostly sleep, so more of them run at once than there are cores.
ACCEPT_TEST = CGO_ENABLED=0 $(GO) test -tags accept -count=1 -v -parallel 4 -timeout 60m ./$(ACCEPT)

.PHONY: test-accept soak
TESTS += test-accept
## Test that leaks stay flat and healthy programs are left alone
test-accept: bin/oakum bin/liboakum.so $(WORKLOADS)
	@$(NEED) prometheus python3 redis-server redis-tools
	$(ACCEPT_TEST) -skip '^TestSoak' $(if $(RUN),-run '$(RUN)')

## Run the long test suites
soak: bin/oakum bin/liboakum.so $(WORKLOADS)
	@$(NEED) postgresql
	@command -v node >/dev/null || $(NEED) nodejs
	$(ACCEPT_TEST) -run '^TestSoak'
