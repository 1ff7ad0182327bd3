package test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

func (c *cluster) expiredTicketsAreDeleted(t *testing.T) {
	const lifetime = 3 * time.Second
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	must(t, err)
	requests := c.CertificatesV1().CertificateSigningRequests()
	c.startReplica(t, "--sweep-tickets-after="+lifetime.String())
	began := time.Now().Truncate(time.Second)
	for _, each := range [][2]string{{"foreign", "example.com/other"}, {"ticket", contract.TicketSigner}} {
		_, err := requests.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: each[0]},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
				SignerName: each[1], Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
			},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	eventually(t, "the ticket is deleted", func() bool {
		_, err := requests.Get(t.Context(), "ticket", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	if age := time.Since(began); age < lifetime {
		t.Errorf("it was deleted after only %s", age)
	}
	_, err = requests.Get(t.Context(), "foreign", metav1.GetOptions{})
	must(t, err)
}
