package contract

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// A ticket tells an agent who is calling, and shows it no credential of theirs. It is a
// CertificateSigningRequest that nobody signs. The API server records who created one, and lets nobody
// change that. The caller makes a key for the occasion, and proves in the TLS handshake that they hold it.
const (
	// TicketSigner is a ticket's signerName, and the common name of its holder's own certificate.
	TicketSigner = "oakum.io/ticket"
	// TicketsPath is where the API server keeps them.
	TicketsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	// TicketLifetime is how long after its creation agents honour one.
	TicketLifetime = 10 * time.Minute
)

// TicketName is the name of the ticket for a public key in PKIX form.
func TicketName(publicKey []byte) string {
	sum := sha256.Sum256(publicKey)
	return fmt.Sprintf("oakum-%x", sum[:16])
}
