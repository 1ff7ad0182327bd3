# Python and Ruby programs, and the lines that oakum gives for them. RUN=pattern runs some.
SCRIPTS_TEST = $(GO) test -tags scripts -count 1 -v -parallel 10 -timeout 60m ./agent/test/scripts

# Debian has one version of each language, and conda-forge the rest.
CONDA := $(BUILD)/conda
SCRIPTS_PYTHONS ?= $(addprefix python-3.,9 10 12 13 14)
SCRIPTS_RUBIES ?= $(addprefix ruby-,3.2 3.3 3.4 4.0)
SCRIPTS_DECLINED ?= python-3.8 python-freethreading-3.14
conda_programs = $(foreach package,$(2),$(abspath $(CONDA))/$(package)/bin/$(1))

$(CONDA)/%/installed:
	$(install_from_conda)

.PHONY: scripts-packages test-scripts soak-scripts bench-scripts
TESTS += test-scripts
BENCHES += bench-scripts
soak: soak-scripts

scripts-packages:
	@$(NEED) gcc gdb libpython3.11 python3 python3-greenlet python3-flask python3-gunicorn python3-aiohttp python3-numpy \
		python3-sqlalchemy python3-ujson ruby puma ruby-sinatra ruby-nokogiri ruby-activesupport

## Test the lines of Python and Ruby
test-scripts: bin/oakum bin/liboakum.so $(BUILD)/dense/liboakum.so | scripts-packages
	$(SCRIPTS_TEST) -run '$(RUN)'

## The same for every version, and with more leaks
soak-scripts: bin/oakum bin/liboakum.so $(BUILD)/dense/liboakum.so \
		$(patsubst %,$(CONDA)/%/installed,$(SCRIPTS_PYTHONS) $(SCRIPTS_RUBIES) $(SCRIPTS_DECLINED)) | scripts-packages
	$(SCRIPTS_TEST) -run '$(RUN)' -soak -declined '$(call conda_programs,python,$(SCRIPTS_DECLINED))' \
		-interpreters '$(call conda_programs,python,$(SCRIPTS_PYTHONS)) $(call conda_programs,ruby,$(SCRIPTS_RUBIES))'

## Measure the CPU that oakum adds to Python and Ruby services
bench-scripts: bin/liboakum.so | scripts-packages
	$(SCRIPTS_TEST) -run '^$$' -bench . -benchtime 1x
