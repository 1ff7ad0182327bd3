// Command oakum-injector is the mutating webhook. It only parses flags for packages webhook and mutate.
// Imports: injector/internal/mutate, injector/internal/webhook.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	clientconfig "sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"oakum.io/oakum/injector/internal/mutate"
	"oakum.io/oakum/injector/internal/webhook"
)

// version is set by the linker.
var version = "unknown"

func main() {
	logs := slog.NewJSONHandler(os.Stderr, nil)
	slog.SetDefault(slog.New(logs))
	log.SetLogger(logr.FromSlogHandler(logs))
	klog.SetSlogLogger(slog.Default())

	root := &cobra.Command{Use: "oakum-injector", Version: version, SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newServeCommand(), newCheckCommand())
	if root.ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

func newServeCommand() *cobra.Command {
	var options webhook.Options
	config := mutate.DefaultConfig()
	command := &cobra.Command{
		Use:   "serve",
		Short: "Add the allocator to pods that opt in",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := config.Validate(); err != nil {
				return err
			}
			// The live heap is a few MiB, so by default one admission in thirty meets a collection.
			debug.SetGCPercent(600)
			config.ExcludedNamespaces = append(config.ExcludedNamespaces, options.Namespace)
			cluster, err := clientconfig.GetConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster: %w", err)
			}
			return webhook.Serve(command.Context(), cluster, options, config)
		},
	}
	flags := command.Flags()
	config.AddFlags(flags)
	flags.AddGoFlag(flag.Lookup(clientconfig.KubeconfigFlagName))
	flags.StringVar(&options.Addr, "addr", ":9443", "where admission is served")
	flags.StringVar(&options.MetricsAddr, "metrics-addr", ":9792", "where /metrics is served")
	flags.StringVar(&options.HealthAddr, "health-addr", ":9793", "where /healthz and /readyz are served")
	flags.StringVar(&options.Namespace, "namespace", "oakum-system", "the webhook's own namespace")
	flags.StringVar(&options.Service, "service", "oakum-injector", "the Service in front of the webhook")
	flags.StringVar(&options.Secret, "secret", "oakum-injector-tls", "the Secret that holds its certificate")
	flags.StringVar(&options.Configuration, "rotate-for", "", "issue and renew the certificate, for this MutatingWebhookConfiguration")
	flags.Var(&options.SweepTicketsAfter, "sweep-tickets-after", "delete the tickets of 'kubectl oakum' at this age; 0s leaves them")
	return command
}

func newCheckCommand() *cobra.Command {
	var host, port, serverName, authorityFile string
	command := &cobra.Command{
		Use:   "check",
		Short: "Check that a running webhook injects a sample pod",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			authority, err := os.ReadFile(authorityFile)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), time.Minute)
			defer cancel()
			if err := webhook.Check(ctx, net.JoinHostPort(host, port), serverName, authority); err != nil {
				return err
			}
			command.Println("the webhook has a valid certificate and injects pods")
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&host, "host", "127.0.0.1", "the webhook's host")
	flags.StringVar(&port, "port", "443", "the webhook's port")
	flags.StringVar(&serverName, "server-name", "oakum-injector.oakum-system.svc", "the name that its certificate must have")
	flags.StringVar(&authorityFile, "ca-file", "/etc/oakum/ca.crt", "the certificate authority")
	return command
}
