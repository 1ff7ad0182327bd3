package access

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oakum.io/oakum/injector/contract"
)

// userOfTicket returns who created the ticket for a key that the caller holds; see package contract.
func (g *Guard) userOfTicket(ctx context.Context, publicKey []byte) (User, error) {
	if !g.reviews.Allow() {
		return User{}, ErrTooManyReviews
	}
	var ticket certificatesv1.CertificateSigningRequest
	if err := ask(ctx, g.cluster.Get().AbsPath(contract.TicketsPath, contract.TicketName(publicKey)), &ticket); err != nil && !apierrors.IsNotFound(err) {
		return User{}, err
	}
	// Controllers create requests under names and for keys that others choose, but not for this signer.
	if ticket.Spec.SignerName != contract.TicketSigner || !isForKey(ticket.Spec.Request, publicKey) {
		return User{}, fmt.Errorf("%w: the API server has no ticket for this key", ErrUnauthenticated)
	}
	if age := time.Since(ticket.CreationTimestamp.Time); age > contract.TicketLifetime {
		return User{}, fmt.Errorf("%w: the ticket has expired; by this node's clock it is %s old", ErrUnauthenticated, age.Round(time.Second))
	}
	user := User{Username: ticket.Spec.Username, UID: ticket.Spec.UID, Groups: ticket.Spec.Groups, Extra: map[string]authenticationv1.ExtraValue{}}
	for name, values := range ticket.Spec.Extra {
		user.Extra[name] = authenticationv1.ExtraValue(values)
	}
	return user, nil
}

func isForKey(encoded, publicKey []byte) bool {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return false
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	return err == nil && bytes.Equal(request.RawSubjectPublicKeyInfo, publicKey)
}
