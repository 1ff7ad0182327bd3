# The heaps of Go, Node and HotSpot, in services on real libraries; see docs/managed-heaps.md.
MANAGED := agent/test/managed
MANAGED_BUILD := $(BUILD)/managed
MANAGED_PROGRAMS := $(addprefix $(MANAGED_BUILD)/,shop shop-unprofiled node/shop.js java/Shop.class)
MANAGED_JARS := $(subst $() ,:,$(patsubst %,/usr/share/java/%.jar,guava servlet-api \
	$(addprefix jackson-,core databind annotations) $(addprefix jetty9-,server http io util)))
# The services are paced and mostly sleep.
MANAGED_TEST = MANAGED_JARS=$(MANAGED_JARS) $(GO) test -tags managed -count 1 -v -parallel 8 -timeout 60m ./$(MANAGED)
OTHER_GO_RELEASES := go1.23.12 go1.24.6 go1.25.1
OTHER_NODES := $(patsubst %,$(abspath $(MANAGED_BUILD))/nodejs-%/bin/node,22 24 26)
OTHER_JAVAS := $(patsubst %,$(abspath $(MANAGED_BUILD))/openjdk-%/bin/java,21 25)

.PHONY: test-managed soak-managed bench-managed fuzz-goheap
TESTS += test-managed fuzz-goheap
BENCHES += bench-managed
soak: soak-managed
test-managed soak-managed bench-managed: bin/oakum bin/liboakum.so $(MANAGED_PROGRAMS)

## Test one leak in each of Go, Node and Java
test-managed:
	$(MANAGED_TEST) -run '$(or $(RUN),(LeakingLine|Twin)/^(go|node|java-G1)$$/cache)'

## Test all their leaks, versions and collectors, and stress them
soak-managed: $(BUILD)/eager/liboakum.so $(OTHER_NODES) $(OTHER_JAVAS)
	@$(NEED) qemu-user gcc libc6-dev
	$(GO) test -count 1 -timeout 60m ./agent/internal/source/goheap -toolchains '$(OTHER_GO_RELEASES) $(shell $(GO) env GOVERSION)'
	$(MANAGED_TEST) -run '$(RUN)' -nodes 'node $(OTHER_NODES)' -javas 'java $(OTHER_JAVAS)'

## Measure what reading those heaps costs
bench-managed:
	$(MANAGED_TEST) -run '^$$' -bench 'Cost/$(RUN)' -benchtime 1x

fuzz-goheap:
	for input in Memory File; do \
		$(GO) test ./agent/internal/source/goheap -run '^$$' -fuzz "^FuzzAny$$input" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1x; \
	done

$(MANAGED_BUILD)/shop $(MANAGED_BUILD)/shop-unprofiled: $(wildcard $(MANAGED)/testdata/go/*)
	$(GO) build -C $(MANAGED)/testdata/go -ldflags=-s $(if $(findstring unprofiled,$@),-tags noprofiler) -o $(abspath $@)

$(MANAGED_BUILD)/node/shop.js: $(wildcard $(MANAGED)/testdata/node/*)
	@command -v npm >/dev/null || $(NEED) nodejs npm
	@mkdir -p $(@D)
	cp -r $(MANAGED)/testdata/node/. $(@D)
	npm ci --silent --prefix $(@D)

$(MANAGED_BUILD)/java/Shop.class: $(wildcard $(MANAGED)/testdata/java/*)
	@$(NEED) default-jdk-headless libguava-java libjackson2-databind-java libjetty9-java
	@mkdir -p $(@D)
	javac --release 17 -cp $(MANAGED_JARS) -d $(@D) $^

$(OTHER_NODES) $(OTHER_JAVAS):
	@[[ -n '$(MICROMAMBA)' ]] || { echo "$@ comes from conda-forge: install micromamba, or set MICROMAMBA to its path" >&2; exit 1; }
	$(MICROMAMBA) create --quiet --yes --prefix $(@D:/bin=) --override-channels -c conda-forge $(subst -,=,$(notdir $(@D:/bin=)))
