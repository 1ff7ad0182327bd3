# Real programs, leaking and healthy, scored against what oakum says of them; see docs/benchmarks.md.
CORPUS := agent/test/corpus
CORPUS_FLAGS ?=

.PHONY: corpus corpus-headers
soak: corpus

# python3-dbg names the interpreter's frames. The runs are paced, so all of them go side by side.
## Score verdicts, detection and forecasts on real programs
corpus: bin/oakum bin/liboakum.so $(addprefix $(BUILD)/corpus/,shop shop-go Shop.class)
	@$(NEED) prometheus util-linux-extra openssl redis-server nginx-light postgresql nodejs \
	  python3 python3-dbg python3-ujson
	$(GO) test -tags corpus -count 1 -v -parallel 64 -timeout 3h ./$(CORPUS) $(CORPUS_FLAGS)

corpus-headers:
	@$(NEED) gcc libc6-dev libxml2-dev libsqlite3-dev libcjson-dev libssl-dev

lint-clang-tidy: corpus-headers
lint-clang-tidy $(BUILD)/corpus/shop: export CPATH := /usr/include/libxml2

$(BUILD)/corpus/shop: $(CORPUS)/programs/shop.c | corpus-headers
	@mkdir -p $(@D)
	gcc -O2 -g -Wall -Wextra -Werror -o $@ $< -lxml2 -lsqlite3 -lcjson -lssl

$(BUILD)/corpus/shop-go: $(CORPUS)/programs/shop.go
	$(GO) build -o $@ $<

$(BUILD)/corpus/Shop.class: $(CORPUS)/programs/Shop.java
	@$(NEED) default-jdk-headless
	javac -Xlint:all -Werror -d $(@D) $<
