package test

import (
	"strings"
	"testing"
)

func TestTelemetryValuesReachTheAgent(t *testing.T) {
	const restricted = "networkPolicy.apiServerPorts={6443},"
	for _, c := range []struct{ values, present, absent string }{
		{restricted + "events.enabled=true", "resources: [events], verbs: [create, patch]", "OTEL_"},
		{restricted + "events.enabled=false", "--events=false", "resources: [events]"},
		{"opentelemetry=null,events=null", "--events=false", "OTEL_"},
		{"opentelemetry.endpoint=http://c:4318", "- name: OTEL_EXPORTER_OTLP_ENDPOINT\n              value: http://c:4318\n", "OTLP_PROTOCOL"},
		{"opentelemetry.protocol=grpc", "- name: OTEL_EXPORTER_OTLP_PROTOCOL\n              value: grpc\n", "OTLP_ENDPOINT"},
		{"opentelemetry.env[0].name=OTEL_X,opentelemetry.env[0].valueFrom.secretKeyRef.name=token", "secretKeyRef:\n                  name: token\n", "otlp-tls"},
		{"opentelemetry.tlsSecret=collector-ca", `secretName: "collector-ca"`, "OTEL_"},
		{restricted + "opentelemetry.endpoint=http://$(NODE_IP):4318/v1", "- port: 4318\n        - {port: 53, protocol: UDP}", "port: 80\n"},
		{restricted + "opentelemetry.endpoint=https://c/a:1,opentelemetry.egressPorts={4317}", "- port: 4317\n        - port: 443\n", "port: 1\n"},
	} {
		if text := output(t, render(t, c.values)); !strings.Contains(text, c.present) || strings.Contains(text, c.absent) {
			t.Errorf("with %s, want %q and no %q", c.values, c.present, c.absent)
		}
	}
}

func TestTelemetryValuesThatCannotWorkAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"opentelemetry.endpoint=collector:4318":                   "endpoint",
		"opentelemetry.protocol=http":                             "protocol",
		"opentelemetry.endpoint=http://c:4318,agent.mode=sidecar": "opentelemetry has no effect",
	} {
		if text, err := render(t, values).CombinedOutput(); err == nil || !strings.Contains(string(text), want) {
			t.Errorf("with %s, got %v: %.200s", values, err, text)
		}
	}
}
