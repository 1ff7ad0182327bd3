//go:build e2e

package e2e

import (
	"context"
	"slices"
	"sync"
	"testing"
)

const (
	releaseName      = "oakum"
	releaseNamespace = "oakum-system"
	chartPath        = "../charts/oakum"
)

// helmRelease remembers what is installed, so that tests that want the same values share it.
// A test that wants other values than the defaults, or that breaks the release, is not parallel.
type helmRelease struct {
	mutex     sync.Mutex
	installed bool // even in part
	ready     bool
	values    []string
}

var release helmRelease

// install leaves the chart installed and ready, with the given values.
func (r *helmRelease) install(t *testing.T, values ...string) {
	t.Helper()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.ready && slices.Equal(values, r.values) {
		return
	}
	r.installed, r.ready, r.values = true, false, values
	arguments := []string{
		"upgrade", "--install", releaseName, chartPath, "--namespace", releaseNamespace, "--create-namespace",
		"--reset-values", "--wait", "--timeout", patience.String(),
		"--set", "image.repository=" + *productRepository, "--set-string", "image.tag=" + *productTag,
		// An emulated node can take longer than the default to answer.
		"--set", "injector.timeoutSeconds=30",
	}
	for _, value := range values {
		arguments = append(arguments, "--set", value)
	}
	if _, err := run(t.Context(), "helm", arguments...); err != nil {
		t.Log(describe(releaseNamespace))
		t.Fatal(err)
	}
	awaitPodCount(t, "injector", 2) // one that is ending would still inject by the old values
	awaitWebhook(t)
	r.ready = true
}

func (r *helmRelease) uninstall(ctx context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.installed {
		return nil
	}
	r.installed, r.ready = false, false
	_, err := run(ctx, "helm", "uninstall", releaseName, "--namespace", releaseNamespace,
		"--wait", "--timeout", patience.String())
	return err
}

// awaitWebhook covers the moment between the injector's pods being ready and kube-proxy knowing it.
func awaitWebhook(t *testing.T) {
	t.Helper()
	probe := labelled(servicePod("probe", "ujson"))
	ns := newNamespace(t)
	eventually(t, func() error { return ns.wouldInject(probe) })
}
