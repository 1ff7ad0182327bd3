package api

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/server"
	"oakum.io/oakum/injector/contract"
)

// A recorder stands in for an agent, and keeps all that it is sent.
type recorder struct {
	mutex        sync.Mutex
	calls        map[string]bool
	texts        []string
	certificates []*x509.Certificate
}

func (r *recorder) record(_ any, stream grpc.ServerStream) error {
	var request emptypb.Empty
	err := stream.RecvMsg(&request)
	call, _ := grpc.MethodFromServerStream(stream)
	headers, _ := metadata.FromIncomingContext(stream.Context())
	caller, _ := peer.FromContext(stream.Context())
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.calls[filepath.Base(call)] = true
	r.texts = append(r.texts, fmt.Sprint(headers, err), string(request.ProtoReflect().GetUnknown()))
	r.certificates = append(r.certificates, caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates...)
	// A client might answer this by trying harder.
	return status.Error(codes.Unauthenticated, "show a bearer token")
}

// credentialsSeen tries each word as a token at the API server, and each certificate against its clients' authority.
func (w *world) credentialsSeen(t *testing.T, r *recorder) (seen []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	words := regexp.MustCompile(`[\w.~+/=-]+`).FindAllString(strings.Join(r.texts, " "), -1)
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		review := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: word}}
		if must(t, w.Create(t.Context(), &review)); review.Status.Authenticated {
			seen = append(seen, "the token of "+review.Status.User.Username)
		}
	}
	var published corev1.ConfigMap
	must(t, w.Get(t.Context(), client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}, &published))
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM([]byte(published.Data["client-ca-file"]))
	for _, certificate := range r.certificates {
		if _, err := certificate.Verify(options); err == nil {
			seen = append(seen, "the certificate of "+certificate.Subject.CommonName)
		}
	}
	return seen
}

func (w *world) testCapturedNode(t *testing.T) {
	secure, err := server.TLSConfig("")
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &recorder{calls: map[string]bool{}}
	captured := grpc.NewServer(grpc.Creds(credentials.NewTLS(secure)), grpc.UnknownServiceHandler(r.record))
	go func() { _ = captured.Serve(listener) }()
	defer captured.Stop()
	victim := w.runPod(t, "captured", "shop", "victim")
	w.addNode(t, "captured", listener.Addr().String())
	defer func() {
		must(t, w.Delete(t.Context(), victim))
		must(t, w.Delete(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: "agent-captured"}}))
	}()

	token := w.viewer(t, "careful")
	ask := func(user clientcmdapi.AuthInfo, commands ...string) {
		for _, arguments := range commands {
			if got := plugin(t, w.kubeconfig(t, user), arguments); !strings.Contains(got.Stderr, "node captured: show a bearer token") {
				t.Errorf("%s: got %+v", arguments, got)
			}
			toKubelet, _ := w.kubelet.reached.Load(releaseNamespace + "/agent-captured")
			r.mutex.Lock()
			r.texts = append(r.texts, fmt.Sprint(toKubelet))
			r.mutex.Unlock()
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	ask(clientcmdapi.AuthInfo{Token: token}, "top -A", "top --watch", "stats victim", "leaks victim --previous", "leaks victim --prove",
		"profile victim -o "+file, "snapshot victim -o "+file, "trace victim", "why victim", "usage pod/victim")
	ask(execUser(t, map[string]string{"token": token}), "top -A")
	ask(clientcmdapi.AuthInfo{ClientCertificateData: w.Config.CertData, ClientKeyData: w.Config.KeyData},
		"top -A", "top -A --as system:serviceaccount:shop:careful")
	if seen := w.credentialsSeen(t, r); len(seen) > 0 {
		t.Errorf("the node has %s", seen)
	}
	// GetUsage comes only after another call has been answered.
	service := agentv1.AgentService_ServiceDesc
	if calls := slices.Sorted(maps.Keys(r.calls)); len(calls) != len(service.Methods)+len(service.Streams)-1 {
		t.Errorf("only %s were tried", calls)
	}

	var binding rbacv1.ClusterRoleBinding
	must(t, w.Get(t.Context(), client.ObjectKey{Name: "oakum-agent-api"}, &binding))
	if slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return subject.Kind == rbacv1.ServiceAccountKind }) {
		t.Error("release 0.1 of the plugin would find the agents, and send them its user's token")
	}

	careless := &agent{grpcAddress: listener.Addr().String()}
	_, _ = careless.withCertificate(t, w.Config, "authorization", "Bearer "+token).list("")
	if seen := w.credentialsSeen(t, r); len(seen) != 2 {
		t.Errorf("of a token and a certificate that were sent on purpose, the test found %s", seen)
	}
}

// newTicket returns a ticket that is yet to be created, and its holder's certificate.
func newTicket(t *testing.T) (*certificatesv1.CertificateSigningRequest, []tls.Certificate) {
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: contract.TicketSigner, Organization: []string{"system:masters"}}}
	own, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	must(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: template.Subject}, key)
	must(t, err)
	encoded, err := x509.MarshalPKIXPublicKey(public)
	must(t, err)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: contract.TicketName(encoded)},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
			SignerName: contract.TicketSigner, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		},
	}, []tls.Certificate{{Certificate: [][]byte{own}, PrivateKey: key}}
}

func (w *world) testTickets(t *testing.T) {
	config := rest.AnonymousClientConfig(w.Config)
	config.BearerToken = w.viewer(t, "holder")
	holder, err := client.New(config, client.Options{})
	must(t, err)

	t.Run("a ticket has its creator's rights, whatever it claims", func(t *testing.T) {
		ticket, certificate := newTicket(t)
		ticket.Spec.Username, ticket.Spec.Groups = "admin", []string{"system:masters"}
		must(t, holder.Create(t.Context(), ticket))
		wantAll(t, w.east.dial(t, certificate).readAll("shop", "web"), codes.OK)
		wantAll(t, w.east.dial(t, certificate).readAll("bank", "vault"), codes.PermissionDenied)
		if err := holder.Get(t.Context(), client.ObjectKey{Name: ticket.Name}, ticket); !apierrors.IsForbidden(err) {
			t.Errorf("a user could collect a certificate: %v", err)
		}
	})

	t.Run("an administrator's ticket is of no use to whoever has only seen it", func(t *testing.T) {
		ticket, seen := newTicket(t)
		must(t, w.Create(t.Context(), ticket))
		wantToSee(t, w.east.dial(t, seen), "bank,shop")
		_, own := newTicket(t)
		_, err := w.east.dial(t, []tls.Certificate{{Certificate: seen[0].Certificate, PrivateKey: own[0].PrivateKey}}).list("bank")
		wantCode(t, "its certificate with another key", err, codes.Unavailable)
	})

	t.Run("no other request passes for a ticket", func(t *testing.T) {
		_, absent := newTicket(t)
		foreign, ofAnotherSigner := newTicket(t)
		foreign.Spec.SignerName = "example.com/other"
		misnamed, ofAnotherKey := newTicket(t)
		misnamed.Spec.Request = foreign.Spec.Request
		must(t, w.Create(t.Context(), foreign))
		must(t, w.Create(t.Context(), misnamed))
		for _, certificate := range [][]tls.Certificate{absent, ofAnotherSigner, ofAnotherKey} {
			_, err := w.east.dial(t, certificate).list("shop")
			wantCode(t, "a list", err, codes.Unauthenticated)
		}
	})

	t.Run("top --watch goes on with one new ticket when its own has gone", func(t *testing.T) {
		sweep := func() { must(t, w.DeleteAllOf(t.Context(), &certificatesv1.CertificateSigningRequest{})) }
		sweep()
		command := kubectl(t, w.kubeconfig(t, clientcmdapi.AuthInfo{Token: config.BearerToken}), "oakum", "top", "--watch", "--json")
		output, err := command.StdoutPipe()
		must(t, errors.Join(err, command.Start()))
		lines := bufio.NewReader(output)
		awaitBothNodes := func() {
			for line := ""; line == "" || podsOf(t, line) != "web,cart"; must(t, err) {
				line, err = lines.ReadString('\n')
			}
		}
		awaitBothNodes()
		sweep()
		for range 3 { // a second each, which is as long as these agents remember a ticket
			awaitBothNodes()
		}
		var tickets certificatesv1.CertificateSigningRequestList
		if must(t, w.List(t.Context(), &tickets)); len(tickets.Items) != 1 {
			t.Errorf("there are %d tickets", len(tickets.Items))
		}
		must(t, errors.Join(command.Process.Signal(os.Interrupt), command.Wait()))
	})

	t.Run("a ticket expires", func(t *testing.T) {
		web := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
		ticket, certificate := newTicket(t)
		must(t, holder.Create(t.Context(), ticket))
		_, err := w.startAgent(t, w.withTicketsAged(t, contract.TicketLifetime-time.Minute), alive(web, 0)).dial(t, certificate).list("shop")
		must(t, err)
		_, err = w.startAgent(t, w.withTicketsAged(t, contract.TicketLifetime), alive(web, 0)).dial(t, certificate).list("shop")
		wantCode(t, "an old ticket", err, codes.Unauthenticated)
	})
}

// withTicketsAged returns the address of a proxy to the API server, whose own clock cannot be moved.
func (w *world) withTicketsAged(t *testing.T, age time.Duration) string {
	target, err := url.Parse(w.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.Config))
	must(t, err)
	proxy.ModifyResponse = func(response *http.Response) error {
		if !strings.HasPrefix(response.Request.URL.Path, contract.TicketsPath) {
			return nil
		}
		defer response.Body.Close()
		var ticket certificatesv1.CertificateSigningRequest
		if err := json.NewDecoder(response.Body).Decode(&ticket); err != nil {
			return err
		}
		ticket.CreationTimestamp.Time = ticket.CreationTimestamp.Add(-age)
		aged, err := json.Marshal(ticket)
		response.Header.Del("Content-Length")
		response.Body = io.NopCloser(strings.NewReader(string(aged)))
		return err
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.URL
}
