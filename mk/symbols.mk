# Naming addresses. Its tests are part of test-go, and read Debian's own debug files.

# Debian's login scripts set this, and no test may ask a server that it did not start.
unexport DEBUGINFOD_URLS

.PHONY: symbols-test-parts
test-go: symbols-test-parts
symbols-test-parts:
	@$(NEED) dwz libc6-dbg
