package server

import (
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

func TestScansAreLimitedForEachContainerAndForTheNode(t *testing.T) {
	gate, now := newScanGate(), time.Now()
	web, cart, vault := agentv1.Key{Pod: "web"}, agentv1.Key{Pod: "cart"}, agentv1.Key{Pod: "vault"}
	enter := func(key agentv1.Key, refusal string) {
		t.Helper()
		if err := gate.enter(key, now); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("%s: got %v, want %q", key, err, refusal)
		}
	}
	for range scanBurst {
		enter(web, "")
		enter(web, "being scanned already")
		gate.leave(web)
	}
	enter(web, "once in 20s")
	enter(cart, "")
	now = now.Add(scanPeriod)
	enter(web, "")
	enter(vault, "2 requested scans at a time")
	gate.leave(cart)
	enter(vault, "")
}
