//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var (
	productRepository = flag.String("repository", "localhost/oakum", "the product image's repository")
	productTag        = flag.String("tag", "e2e", "the product image's tag")
	workloadPrefix    = flag.String("workloads", "localhost/oakum-e2e", "the repository above the images that e2e/images/build makes")
	keep              = flag.Bool("keep", false, "leave the chart installed and failed tests' namespaces in place")
)

const (
	mebibyte = 1 << 20
	// patience bounds every wait. It is long because the node may be emulated on a busy machine.
	patience = 10 * time.Minute
)

var (
	cluster kubernetes.Interface
	// apiProxy is the API server, with the credentials added, at a plain HTTP address on loopback.
	apiProxy *httptest.Server
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := runSuite(m); err != nil {
		log.Fatal(err)
	}
}

func runSuite(m *testing.M) error {
	if err := connect(); err != nil {
		return err
	}
	defer apiProxy.Close()
	client, stopPrometheus, err := startPrometheus("")
	if err != nil {
		return err
	}
	prometheus = client
	defer stopPrometheus()

	m.Run()
	if *keep {
		return removeLoadPod()
	}
	return errors.Join(removeLoadPod(), release.uninstall(context.Background()))
}

func connect() error {
	// Falling back to ~/.kube/config could uninstall oakum from a cluster that matters.
	if os.Getenv("KUBECONFIG") == "" {
		return errors.New("set KUBECONFIG to a cluster that the tests may change, or run `make e2e`")
	}
	config, err := clientcmd.BuildConfigFromKubeconfigGetter("", clientcmd.NewDefaultClientConfigLoadingRules().Load)
	if err != nil {
		return fmt.Errorf("read KUBECONFIG: %w", err)
	}
	config.QPS = -1
	if cluster, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	server, err := url.Parse(config.Host)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	apiProxy = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(server) },
		Transport: transport,
		// Scrapes of a starting or stopping pod fail, and that is no news.
		ErrorLog: log.New(io.Discard, "", 0),
	})
	return nil
}

// run returns what a program prints, or an error that holds all that it printed.
func run(ctx context.Context, program string, arguments ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, arguments...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

func mustRun(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	output, err := run(t.Context(), program, arguments...)
	must(t, err)
	return output
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// poll calls check until it returns nil.
func poll(check func() error) error {
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", patience, err)
		}
		time.Sleep(time.Second)
	}
	return nil
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	must(t, poll(check))
}
