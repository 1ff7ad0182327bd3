package local

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sync/errgroup"

	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/server"
	"oakum.io/oakum/agent/internal/export/server/access"
	"oakum.io/oakum/agent/internal/source/trace"
)

// One list for a user with few rights takes a review for each of the node's namespaces.
const requestsPerSecond, requestBurst = 50, 250

type apiFlags struct{ grpcAddr, profilesAddr, tlsDir string }

// addAPI does nothing unless a port was asked for.
func (f *agentFlags) addAPI(config *daemon.Config, tracer *trace.Tracer) error {
	switch {
	case f.api == apiFlags{}:
		return nil
	case f.sidecar:
		return errors.New("a sidecar serves no API, because its pod's service account cannot check callers")
	case f.api.grpcAddr+f.api.profilesAddr == "":
		return errors.New("--api-tls-dir needs --api-addr or --profiles-addr")
	}
	secure, err := server.TLSConfig(f.api.tlsDir)
	if err != nil {
		return fmt.Errorf("--api-tls-dir: %w", err)
	}
	cluster, err := f.client()
	if err != nil {
		return err
	}
	config.AddOns = append(config.AddOns, func(ctx context.Context, host addon.Host) error {
		return f.api.serve(ctx, server.New(host, access.NewGuard(cluster, access.Memory), tracer.Growth), secure)
	})
	return nil
}

func (f *apiFlags) serve(ctx context.Context, api *server.Server, secure *tls.Config) error {
	ports, ctx := errgroup.WithContext(ctx)
	open := func(flag, address string, serve func(context.Context, net.Listener, *tls.Config) error) {
		if address == "" {
			return
		}
		ports.Go(func() error {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return fmt.Errorf("%s: %w", flag, err)
			}
			return serve(ctx, listener, secure)
		})
	}
	open("--api-addr", f.grpcAddr, api.ServeGRPC)
	open("--profiles-addr", f.profilesAddr, api.ServeProfiles)
	return ports.Wait()
}
