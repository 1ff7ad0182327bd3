# Each part of the project has its rules in mk/, and adds its targets to the lists below.
# mk/ also holds what those rules run: scripts, pinned tools and packaging.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

BUILD := build
TOOLS := $(BUILD)/tools
NEED := mk/scripts/need-packages
GO ?= go

# In a pod the allocator would wait for an encryptor, and tests and the demo have none.
unexport KUBERNETES_SERVICE_HOST

# What $(NEED) unpacks instead of installing.
export PATH := $(PATH):$(abspath $(BUILD))/unpacked/usr/bin

LINTS :=
TESTS :=
BENCHES :=

include $(sort $(wildcard mk/*.mk))

.PHONY: all lint suites test bench clean help
## Build the commands and libraries into bin/
all: bin/oakum bin/liboakum.so
## Run the linters
lint: $(LINTS)
suites: $(TESTS)
# clang-tidy takes ten minutes and most tests sleep, so it gets the cores that they leave idle.
## Run the linters and tests; about half an hour
test: packages-for-all+lint+suites all $(filter-out lint-clang-tidy,$(LINTS))
	chrt --idle 0 $(MAKE) --no-print-directory lint-clang-tidy & trap 'kill $$! 2>/dev/null || true' EXIT; \
		$(MAKE) --no-print-directory suites && wait $$!
# Some benchmarks fail when they miss a target, which should not keep the others from running.
## Run every benchmark; needs an idle machine
bench: all
	$(MAKE) --keep-going $(BENCHES)

# All at once and first, so that the user hears of everything before anything is built.
packages-for-%:
	@command -v $(GO) >/dev/null || { echo "Go is missing; go.mod has the version that is needed" >&2; exit 1; }
	@$(NEED) $$(mk/scripts/packages-for $(subst +, ,$*))

## Remove all that was built
clean:
	rm -rf bin dist $(BUILD)

# A line that starts with ## describes the target below it.
## List the main targets
help:
	@awk -F: 'about { printf "%-23s %s\n", $$1, about; about = "" } /^## / { about = substr($$0, 4) }' $(MAKEFILE_LIST) | sort
