package api

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/server"
	"oakum.io/oakum/agent/test/nodetest"
)

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func wantAll(t *testing.T, results map[string]error, want codes.Code) {
	t.Helper()
	for what, err := range results {
		wantCode(t, what, err, want)
	}
}

func namespacesOf(containers []*agentv1.Container) string {
	var names []string
	for _, container := range containers {
		names = append(names, container.GetNamespace())
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

func wantToSee(t *testing.T, c caller, namespaces string) {
	t.Helper()
	listed, err := c.list("")
	must(t, err)
	_, watched, err := c.watch("")
	must(t, err)
	if namespacesOf(listed) != namespaces || namespacesOf(watched) != namespaces {
		t.Errorf("listed %q and watched %q, want %q", namespacesOf(listed), namespacesOf(watched), namespaces)
	}
}

func (w *world) testAccess(t *testing.T) {
	w.grant(t, "certified", "shop", "oakum-view")
	for name, dial := range map[string]func(*testing.T) caller{
		"a token only for oakum":  func(t *testing.T) caller { return w.east.withToken(t, w.viewer(t, "narrow", "oakum")) },
		"a client certificate":    func(t *testing.T) caller { return w.east.withCertificate(t, w.certified(t, "certified")) },
		"an administrator's --as": func(t *testing.T) caller { return w.east.withCertificate(t, w.Config, "impersonate-user", "certified") },
	} {
		t.Run("a viewer with "+name+" sees one namespace", func(t *testing.T) {
			viewer := dial(t)
			wantAll(t, viewer.readAll("shop", "web"), codes.OK)
			wantAll(t, viewer.readAll("bank", "vault"), codes.PermissionDenied)
			wantAll(t, viewer.readAll("bank", "absent"), codes.PermissionDenied)
			wantToSee(t, viewer, "shop")
		})
	}

	t.Run("an administrator sees all, and a user with no role nothing", func(t *testing.T) {
		wantToSee(t, w.east.withCertificate(t, w.Config), "bank,shop")
		wantToSee(t, w.east.withToken(t, w.token(t, "shop", "idle", "oakum")), "")
	})

	t.Run("credentials that the cluster does not accept are refused", func(t *testing.T) {
		foreign, err := server.TLSConfig("")
		must(t, err)
		for _, stranger := range []caller{
			w.east.dial(t, nil), w.east.withToken(t, "made-up"), w.east.withToken(t, w.viewer(t, "other", "another-service")),
			w.east.dial(t, []tls.Certificate{foreign.Certificates[0]}), w.east.dial(t, nil, "impersonate-user", "certified"),
		} {
			wantAll(t, stranger.readAll("shop", "web"), codes.Unauthenticated)
		}
	})

	t.Run("a token that the API server would accept is refused, with the way out", func(t *testing.T) {
		var own authenticationv1.TokenReview
		own.Spec.Token = w.viewer(t, "plain")
		must(t, w.Create(t.Context(), &own))
		for _, token := range []string{own.Spec.Token, w.token(t, "shop", "plain", append(own.Status.Audiences, "oakum")...)} {
			wantAll(t, w.east.withToken(t, token).readAll("shop", "web"), codes.Unauthenticated)
			if _, err := w.east.withToken(t, token).list("shop"); !strings.Contains(fmt.Sprint(err), "--audience oakum") {
				t.Errorf("got %v", err)
			}
			if got := w.east.pull(t, token, "/debug/pprof/heap"); got != "401 Unauthorized" {
				t.Errorf("pulled %s", got)
			}
		}
	})

	t.Run("impersonation needs its own right", func(t *testing.T) {
		token := w.viewer(t, "ambitious", "oakum")
		for _, headers := range [][]string{
			{"impersonate-user", "certified"}, {"impersonate-group", "system:masters"}, {"impersonate-user", "system:serviceaccount:shop:narrow"},
		} {
			_, err := w.east.withToken(t, token, headers...).list("shop")
			wantCode(t, headers[1], err, codes.PermissionDenied)
		}
	})

	t.Run("a trace needs more than reading", func(t *testing.T) {
		try := func(token, namespace string, duration time.Duration) error {
			c := w.east.withToken(t, token)
			_, err := c.TraceGrowth(c.ctx, &agentv1.TraceGrowthRequest{
				Name: &agentv1.ContainerName{Namespace: namespace, Pod: "web", Container: "app"}, Duration: durationpb.New(duration),
			})
			return err
		}
		w.grant(t, "system:serviceaccount:shop:editor", "shop", "oakum-trace")
		editor := w.token(t, "shop", "editor", "oakum")
		wantCode(t, "a viewer", try(w.viewer(t, "curious", "oakum"), "shop", time.Second), codes.PermissionDenied)
		wantCode(t, "an editor", try(editor, "shop", time.Second), codes.OK)
		wantCode(t, "an editor elsewhere", try(editor, "bank", time.Second), codes.PermissionDenied)
		wantCode(t, "an hour", try(editor, "shop", time.Hour), codes.InvalidArgument)

		for token, want := range map[string]codes.Code{editor: codes.OK, w.viewer(t, "prying", "oakum"): codes.PermissionDenied} {
			c := w.east.withToken(t, token)
			_, err := c.ReadGoHeaps(c.ctx, &agentv1.ReadGoHeapsRequest{Name: &agentv1.ContainerName{Namespace: "shop", Pod: "web", Container: "app"}})
			wantCode(t, "reading a Go heap", err, want)
		}
	})

	t.Run("a watch ends when its right is taken away", func(t *testing.T) {
		binding := w.grant(t, "leaver", "shop", "oakum-view")
		leaver := w.east.withCertificate(t, w.certified(t, "leaver"))
		named, _, err := leaver.watch("shop")
		must(t, err)
		all, seen, err := leaver.watch("")
		must(t, err)
		must(t, w.Delete(t.Context(), binding))
		for err == nil {
			_, err = named.Recv()
		}
		wantCode(t, "the watch of shop", err, codes.PermissionDenied)
		for len(seen) > 0 {
			answer, err := all.Recv()
			must(t, err)
			seen = answer.GetContainers()
		}
	})

	t.Run("a watch ends when its token is revoked", func(t *testing.T) {
		stream, _, err := w.east.withToken(t, w.viewer(t, "revoked", "oakum")).watch("shop")
		must(t, err)
		must(t, w.Delete(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "revoked"}}))
		for err == nil {
			_, err = stream.Recv()
		}
		wantCode(t, "the watch", err, codes.Unauthenticated)
	})

	t.Run("an agent that cannot reach the API server serves nobody", func(t *testing.T) {
		cutOff := w.startAgent(t, "https://"+nodetest.FreeAddress(t), alive(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}, 0))
		wantAll(t, cutOff.withToken(t, w.viewer(t, "patient", "oakum")).readAll("shop", "web"), codes.Unavailable)
		wantAll(t, cutOff.withCertificate(t, w.Config).readAll("shop", "web"), codes.Unavailable)
	})
}
