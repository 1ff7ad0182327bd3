// Package webhook serves package mutate to the API server, and keeps its certificate fresh.
// Imports: injector/contract, injector/internal/mutate.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"oakum.io/oakum/injector/contract"
	"oakum.io/oakum/injector/internal/mutate"
)

// Options say where the webhook listens and which objects are its own.
type Options struct {
	Addr        string
	MetricsAddr string
	HealthAddr  string
	Namespace   string
	Service     string
	Secret      string
	// Configuration is the MutatingWebhookConfiguration whose certificate the webhook rotates. It
	// is empty when something else, such as cert-manager, does that.
	Configuration string
	// SweepTicketsAfter is the age at which tickets are deleted, or 0 to leave them.
	SweepTicketsAfter contract.Duration
}

// Serve runs the webhook until ctx ends.
func Serve(ctx context.Context, cluster *rest.Config, options Options, config mutate.Config) error {
	rotatorDir, err := os.MkdirTemp("", "oakum-injector-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(rotatorDir) }()
	serving := &certificate{rotatorDir: rotatorDir}

	mgr, err := newManager(cluster, options, serving)
	if err != nil {
		return err
	}
	serving.secrets = mgr.GetClient()

	if config.Delivery == mutate.DeliveryImageVolume {
		if err := checkImageVolumes(ctx, mgr.GetClient(), options.Namespace, config.Image); err != nil {
			slog.Warn("image volumes do not work here, so init containers deliver the library", "cause", err)
			config.Delivery = mutate.DeliveryInitContainer
		}
	}

	core, err := typedcorev1.NewForConfig(cluster)
	if err != nil {
		return err
	}
	admissions := newAdmissionCounter()
	forPods := handler{config: config, admissions: admissions, limits: followLimitRanges(ctx, core.RESTClient())}
	if config.Delivery == mutate.DeliveryAuto {
		forPods.imageVolumes = &imageVolumeTrials{api: core, options: options, config: config}
		go forPods.imageVolumes.run(ctx)
	}
	forNamespaces := forPods
	forNamespaces.namespaceOptedIn = true
	server := mgr.GetWebhookServer()
	server.Register(podPath, &webhook.Admission{Handler: forPods})
	server.Register(namespacePath, &webhook.Admission{Handler: forNamespaces})

	err = errors.Join(
		builder.ControllerManagedBy(mgr).Named("certificate").For(&corev1.Secret{}).Complete(serving),
		addRotator(mgr, options, rotatorDir),
		addSweeper(mgr, options.SweepTicketsAfter.Duration),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("certificate", serving.ready),
		mgr.AddReadyzCheck("server", untilFirstPass(server.StartedChecker())),
		metrics.Registry.Register(admissions),
		metrics.Registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "oakum_injector_certificate_expiry_timestamp_seconds",
			Help: "When the serving certificate expires; 0 with none.",
		}, serving.expirySeconds)),
	)
	if err != nil {
		return fmt.Errorf("setting up the webhook: %w", err)
	}
	return mgr.Start(ctx)
}

func newManager(cluster *rest.Config, options Options, serving *certificate) (manager.Manager, error) {
	host, portText, err := net.SplitHostPort(options.Addr)
	if err != nil {
		return nil, fmt.Errorf("reading the webhook's address: %w", err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, fmt.Errorf("reading the webhook's port: %w", err)
	}
	return manager.New(cluster, manager.Options{
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddr},
		HealthProbeBindAddress: options.HealthAddr,
		Cache: cache.Options{
			DefaultNamespaces:    map[string]cache.Config{options.Namespace: {}},
			DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", options.Secret),
		},
		WebhookServer: webhook.NewServer(webhook.Options{
			Host: host, Port: port,
			TLSOpts: []func(*tls.Config){func(c *tls.Config) {
				c.GetCertificate = serving.get
				c.NextProtos = []string{"http/1.1"} // all that the API server speaks to a Service
			}},
		}),
	})
}

// addRotator needs no leader: replicas race to update one Secret, and all serve what the winner wrote.
func addRotator(mgr manager.Manager, options Options, directory string) error {
	if options.Configuration == "" {
		return nil
	}
	trusted := make(chan struct{})
	return errors.Join(
		rotator.AddRotator(mgr, &rotator.CertRotator{
			SecretKey:      types.NamespacedName{Namespace: options.Namespace, Name: options.Secret},
			CertDir:        directory,
			CAName:         "oakum-injector",
			CAOrganization: "oakum",
			DNSName:        options.Service + "." + options.Namespace + ".svc",
			Webhooks:       []rotator.WebhookInfo{{Name: options.Configuration, Type: rotator.Mutating}},
			FieldOwner:     "oakum-injector",
			IsReady:        trusted,
		}),
		mgr.AddReadyzCheck("trusted", func(*http.Request) error {
			select {
			case <-trusted:
				return nil
			default:
				return errors.New("the API server has not been given the certificate authority yet")
			}
		}),
	)
}

// untilFirstPass stops running a check once it has passed. The server's check is a whole TLS
// handshake, which on a starved node outlasts the probe and takes every replica out of the Service.
func untilFirstPass(check healthz.Checker) healthz.Checker {
	var passed atomic.Bool
	return func(request *http.Request) error {
		if passed.Load() {
			return nil
		}
		if err := check(request); err != nil {
			return err
		}
		passed.Store(true)
		return nil
	}
}
