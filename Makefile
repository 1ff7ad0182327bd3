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

LINTS :=
TESTS :=
BENCHES :=

include $(sort $(wildcard mk/*.mk))

.PHONY: all lint test bench clean
all: bin/oakum bin/liboakum.so
lint: $(LINTS)
test: all lint $(TESTS)
# Some benchmarks fail when they miss a target, which should not keep the others from running.
bench: all
	$(MAKE) --keep-going $(BENCHES)

clean:
	rm -rf bin dist $(BUILD)
