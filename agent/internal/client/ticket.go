package client

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

// A ticket stands in for the user's credentials, which only the API server sees; see package contract.
type ticket struct {
	mutex  sync.Mutex // held while one is made, so that all nodes are shown the same
	holder tls.Certificate
	made   time.Time // by the wall clock, which goes on while a laptop sleeps
}

// expire has the next call make a new ticket, unless one was made since then.
func (t *ticket) expire(since time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.made.Before(since) {
		t.made = time.Time{}
	}
}

func (c *Cluster) tlsConfig(ctx context.Context) (*tls.Config, error) {
	c.ticket.mutex.Lock()
	defer c.ticket.mutex.Unlock()
	if time.Since(c.ticket.made) > contract.TicketLifetime/10 {
		holder, err := c.newTicket(ctx)
		if err != nil {
			return nil, fmt.Errorf("asking the API server to vouch for you: %w", explainRefusal(err))
		}
		c.ticket.holder, c.ticket.made = holder, time.Now().Round(0)
	}
	// The agent's certificate is its own making. What vouches for it is the tunnel, which the verified
	// API server leads to the one pod that we named.
	return &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, Certificates: []tls.Certificate{c.ticket.holder}}, nil
}

func (c *Cluster) newTicket(ctx context.Context) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	subject := pkix.Name{CommonName: contract.TicketSigner}
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	own, ownErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{Subject: subject}, &x509.Certificate{Subject: subject}, key.Public(), key)
	request, requestErr := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	body, err := json.Marshal(certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: contract.TicketName(public)},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
			SignerName: contract.TicketSigner, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		},
	})
	if err = errors.Join(publicErr, ownErr, requestErr, err); err == nil {
		err = c.core.Post().AbsPath(contract.TicketsPath).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	}
	return tls.Certificate{Certificate: [][]byte{own}, PrivateKey: key}, err
}
