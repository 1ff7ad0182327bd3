# What the last release showed and stored, against today's programs; see agent/test/release.
RELEASE_COMMIT := 14882786339ebcac2907d450ba180be572f1bc85

.PHONY: test-release release-test-parts
# test-go includes these tests.
## Test that the last release's names and files still work
test-release: release-test-parts
	$(GO) test ./agent/test/release
	$(GO) test ./agent/test/api -run '/^the_release'

test-go: release-test-parts
release-test-parts: all bin/oakum-injector $(CLUSTER_TOOLS) $(TOOLS)/kubectl $(BUILD)/release

# The release's allocator, from the history. A shallow clone gets an empty folder.
$(BUILD)/release:
	rm -rf $@.new && mkdir -p $@.new
	if git cat-file -e $(RELEASE_COMMIT) 2>/dev/null; then \
		git archive $(RELEASE_COMMIT) Makefile mk/allocator.mk scripts allocator/abi allocator/src | tar -x -C $@.new && \
		$(MAKE) -C $@.new bin/liboakum.so; \
	fi
	mv $@.new $@
