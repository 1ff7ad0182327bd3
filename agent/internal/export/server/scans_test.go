package server

import (
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/insight"
)

func TestScansAreLimitedForEachContainerAndForTheNode(t *testing.T) {
	gate, now := newScanGate(), time.Now()
	web, cart, vault := insight.Key{Pod: "web"}, insight.Key{Pod: "cart"}, insight.Key{Pod: "vault"}
	enter := func(key insight.Key, refusal string) {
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
