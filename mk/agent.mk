# The node agent and the doctor. Their tests are part of test-go, and need a real API server.
BENCHES += bench-agent

test-go: $(TOOLS)/etcd $(TOOLS)/kube-apiserver bin/oakum-injector

.PHONY: bench-agent
## Measure the agent's cost
bench-agent: bin/oakum bin/liboakum.so $(TOOLS)/etcd $(TOOLS)/kube-apiserver
	$(NEED) gcc libc6-dev python3
	$(GO) test ./agent/internal/daemon -run '^$$' -bench AgentCost -benchtime 1x -timeout 20m -v
