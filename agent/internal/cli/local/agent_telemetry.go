package local

import (
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/export/events"
	"oakum.io/oakum/agent/internal/export/otlp"
)

// telemetryFlags are about what the agent pushes. OTLP has no flags, only OTEL_* variables.
type telemetryFlags struct{ events bool }

func (t *telemetryFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&t.events, "events", true, "tell of leaks in Kubernetes Events on their pods; a sidecar never does")
}

func (f *agentFlags) addTelemetry(config *daemon.Config) (err error) {
	var client rest.Interface
	if f.telemetry.events && !f.sidecar {
		if client, err = f.client(); err != nil {
			return err
		}
	}
	export := otlp.FromEnvironment(f.nodeName, f.version)
	config.AddOns = append(config.AddOns, export.Run, events.AddOn(client))
	return nil
}
