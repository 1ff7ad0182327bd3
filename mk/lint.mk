# Linters for the shell scripts and the Python, wherever in the tree they are.
PYTHON_TOOLS := $(TOOLS)/python
PYTHON_LINTERS := ruff==0.17.5 mypy==2.4.1 types-ujson==5.10.0.20250822

# Scripts are known by their suffix or their first line.
SHELL_SCRIPTS = { git ls-files '*.sh'; \
  git grep -InE '^\#!.*[/ ](ba|da)?sh\b' | sed -n 's/:1:\#!.*//p'; } | sort -u

.PHONY: lint-shell lint-python
LINTS += lint-shell lint-python

lint-shell:
	@$(NEED) git shellcheck
	$(SHELL_SCRIPTS) | xargs -d '\n' shellcheck --external-sources

lint-python: $(PYTHON_TOOLS)/installed
	git ls-files -z '*.py' | xargs -0 $(PYTHON_TOOLS)/bin/ruff check
	git ls-files -z '*.py' | xargs -0 $(PYTHON_TOOLS)/bin/ruff format --check
	git ls-files -z '*.py' ':!*_test.py' ':!*/test_*.py' | xargs -0 $(PYTHON_TOOLS)/bin/mypy

$(PYTHON_TOOLS)/installed: mk/lint.mk
	@$(NEED) git python3-venv
	/usr/bin/python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_LINTERS)
	touch $@
