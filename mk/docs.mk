# The manual's checks, and its generated page; see agent/test/manual.
LINTS += lint-docs

.PHONY: docs lint-docs
## Regenerate docs/commands.md from the commands' help
docs:
	$(GO) test -count=1 ./agent/test/manual -run Commands -update

lint-docs:
	@$(NEED) git
	$(GO) test -count=1 ./agent/test/manual
