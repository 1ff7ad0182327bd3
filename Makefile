# Each part of the project has its rules in mk/, and adds its targets to the lists below.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

BUILD := build
TOOLS := $(BUILD)/tools
NEED := scripts/need-packages
GO ?= go

LINTS :=
TESTS :=
BENCHES :=

include $(sort $(wildcard mk/*.mk))

.PHONY: all lint test bench clean
all: bin/oakum bin/liboakum.so
lint: $(LINTS)
test: all lint $(TESTS)
bench: all $(BENCHES)

clean:
	rm -rf bin dist $(BUILD)
