# Lifetime models, trained on one version of a real program and tried on another; see docs/benchmarks.md.
LIFETIME := $(BUILD)/lifetime
# Each is a conda-forge package, the version to train on and the version to test.
LIFETIME_PAIRS ?= python:3.11.13:3.12.11 nodejs:20.19.5:22.21.1 sqlite:3.45.3:3.53.4
LIFETIME_FLAGS ?=

BENCHES += bench-lifetime

lifetime_versions = $(foreach n,2 3,$(LIFETIME)/$(firstword $(1))-$(word $(n),$(1))/installed)

.PHONY: bench-lifetime
## Score lifetime models
bench-lifetime: bin/oakum bin/liboakum.so $(foreach pair,$(LIFETIME_PAIRS),$(call lifetime_versions,$(subst :, ,$(pair))))
	$(GO) test ./agent/test/lifetimes -run '^$$' -bench . -benchtime 1x -timeout 1h -v -pairs '$(LIFETIME_PAIRS)' $(LIFETIME_FLAGS)

$(LIFETIME)/%/installed:
	$(install_from_conda)
