package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// certificate follows the Secret through the API. A mounted Secret lags by a minute or more, and
// pods created in that time would silently go without the allocator.
type certificate struct {
	secrets client.Reader
	// The rotator gives up unless the certificate, though not its key, appears in this directory.
	rotatorDir string
	current    atomic.Pointer[tls.Certificate]
}

func (c *certificate) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var secret corev1.Secret
	if err := c.secrets.Get(ctx, request.NamespacedName, &secret); err != nil || len(secret.Data) == 0 {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(fmt.Errorf("reading Secret %s: %w", request, err))
	}
	c.current.Store(&pair)
	return reconcile.Result{}, os.WriteFile(filepath.Join(c.rotatorDir, corev1.TLSCertKey), secret.Data[corev1.TLSCertKey], 0o600)
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := c.current.Load(); pair != nil {
		return pair, nil
	}
	return nil, errors.New("the Secret holds no certificate yet")
}

func (c *certificate) ready(*http.Request) error {
	pair, err := c.get(nil)
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		return fmt.Errorf("the certificate expired at %s", pair.Leaf.NotAfter)
	}
	return err
}

func (c *certificate) expirySeconds() float64 {
	if pair := c.current.Load(); pair != nil {
		return float64(pair.Leaf.NotAfter.Unix())
	}
	return 0
}
