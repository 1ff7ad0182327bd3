package test

import (
	"strings"
	"testing"
)

func TestOnlyTheEncryptorIsPrivilegedAndOnlyOffAllowsClearText(t *testing.T) {
	for _, c := range []struct {
		values, encryption string
		privileged         int
	}{
		{"killSwitch=false", "required", 1},
		{"spill=null", "required", 1},
		{"tracing.enabled=true", "required", 1},
		{"agent.mode=sidecar", "required", 0},
		{"agent.mode=none", "required", 0},
		{"spill.encryption=off", "off", 0},
		{"spill.encryption=false", "off", 0}, // what YAML makes of a bare off
	} {
		text := output(t, render(t, c.values+",dashboards.enabled=false"))
		if !strings.Contains(text, "--spill-encryption="+c.encryption) || strings.Count(text, "privileged: true") != c.privileged {
			t.Errorf("with %s, want encryption %s and %d privileged containers", c.values, c.encryption, c.privileged)
		}
	}
	if text, err := render(t, "spill.encryption=of").CombinedOutput(); err == nil || !strings.Contains(string(text), "encryption") {
		t.Errorf("with a misspelt value, got %v: %.200s", err, text)
	}
}
