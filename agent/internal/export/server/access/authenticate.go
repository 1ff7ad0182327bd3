package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	authenticatedGroup = "system:authenticated"
	// The API server publishes the authorities of its clients here, for servers such as this one.
	authoritiesPath  = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
	authoritiesKey   = "client-ca-file"
	tokenReviewsPath = "/apis/authentication.k8s.io/v1/tokenreviews"
)

// Serving such a token would teach people to send one.
var errTokenTooBroad = fmt.Errorf("%w: whoever took over this node could use that token at the API server; "+
	"send one that is only for the audience %s, as from 'kubectl create token NAME --audience %[2]s'", ErrUnauthenticated, Audience)

// Credentials are what a caller showed.
type Credentials struct {
	// Certificates are from a finished TLS handshake, which proves that the caller has the first one's key.
	Certificates []*x509.Certificate
	Header       http.Header
}

// Authenticate goes about it as the API server does: a certificate, then a token, then impersonation.
func (g *Guard) Authenticate(ctx context.Context, shown Credentials) (User, error) {
	user, err := User{}, fmt.Errorf("%w: show a client certificate, or a bearer token for the audience %s", ErrUnauthenticated, Audience)
	if len(shown.Certificates) > 0 {
		user, err = g.userOfCertificate(ctx, shown.Certificates)
	}
	scheme, token, _ := strings.Cut(shown.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); err != nil && strings.EqualFold(scheme, "Bearer") && token != "" {
		user, err = remember(g, "token", []byte(token), func() (User, error) { return g.userOfToken(ctx, token) })
	}
	if err != nil {
		return User{}, err
	}
	return g.impersonate(ctx, user, shown.Header)
}

func (g *Guard) userOfToken(ctx context.Context, token string) (User, error) {
	if !g.reviews.Allow() {
		return User{}, ErrTooManyReviews
	}
	review := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	// With no audience, the review is for the API server's own.
	if err := g.review(ctx, tokenReviewsPath, &review); err != nil || review.Status.Authenticated {
		return User{}, cmp.Or(err, errTokenTooBroad)
	}
	review = authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{Audience}}}
	if err := g.review(ctx, tokenReviewsPath, &review); err != nil {
		return User{}, err
	}
	if !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, Audience) {
		return User{}, fmt.Errorf("%w: this is no valid token for the audience %s", ErrUnauthenticated, Audience)
	}
	return review.Status.User, nil
}

func (g *Guard) userOfCertificate(ctx context.Context, chain []*x509.Certificate) (User, error) {
	if key := chain[0].RawSubjectPublicKeyInfo; chain[0].Subject.CommonName == contract.TicketSigner {
		return remember(g, "ticket", key, func() (User, error) { return g.userOfTicket(ctx, key) })
	}
	authorities, err := remember(g, "authorities", nil, func() (*x509.CertPool, error) {
		var published corev1.ConfigMap
		err := ask(ctx, g.cluster.Get().AbsPath(authoritiesPath), &published)
		// An empty pool trusts nobody, whereas nil would trust the system's authorities.
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(published.Data[authoritiesKey]))
		return pool, err
	})
	if err != nil {
		return User{}, err
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	subject := chain[0].Subject
	if _, err = chain[0].Verify(options); err == nil && subject.CommonName == "" {
		err = errors.New("it has no common name")
	}
	if err != nil {
		return User{}, fmt.Errorf("%w: the client certificate is not one of this cluster's: %w", ErrUnauthenticated, err)
	}
	return User{Username: subject.CommonName, Groups: append(slices.Clone(subject.Organization), authenticatedGroup)}, nil
}
