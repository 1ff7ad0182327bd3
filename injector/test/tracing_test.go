package test

import (
	"strings"
	"testing"
)

func TestOnlyTracingGivesTheAgentItsImageAndPrivileges(t *testing.T) {
	const on = "tracing.enabled=true,"
	for _, c := range []struct{ values, present, absent string }{
		{"tracing.capabilities={BPF}", "DAC_READ_SEARCH drop:", "bpftrace"},
		{"tracing=null", "DAC_READ_SEARCH drop:", "tracing"},
		{on + "image.tag=v1", `:v1-tracing"`, "SYS_ADMIN"},
		{on + "tracing.image=example.com/traced:2", `image: "example.com/traced:2"`, "-tracing"},
		{on + "killSwitch=false", "DAC_READ_SEARCH - BPF - PERFMON drop:", "privileged"},
		{on + "tracing.capabilities={SYS_ADMIN}", "DAC_READ_SEARCH - SYS_ADMIN drop:", "PERFMON"},
	} {
		text := strings.Join(strings.Fields(output(t, render(t, c.values+",dashboards.enabled=false,spill.encryption=off"))), " ")
		if !strings.Contains(text, c.present) || strings.Contains(text, c.absent) {
			t.Errorf("with %s, want %q and no %q", c.values, c.present, c.absent)
		}
	}
	for _, values := range []string{"agent.mode=sidecar", "agent.hostPID=false"} {
		if text, err := render(t, on+values).CombinedOutput(); err == nil || !strings.Contains(string(text), "tracing needs") {
			t.Errorf("with %s, got %v: %.200s", values, err, text)
		}
	}
}
