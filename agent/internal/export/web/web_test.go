package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/report/usage/usagetest"
)

func newHandler(t *testing.T, reload Reload) http.Handler {
	t.Helper()
	page, err := newPage(fstest.MapFS{"bundle/page.js": {}, "bundle/page.css": {}, "bundle/licences.txt": {}})
	if err != nil {
		t.Fatal(err)
	}
	handler, err := page.Handler(usage.Build(usagetest.Synthetic(3)), reload)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func ask(handler http.Handler, method, host, path, origin string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Host = host
	request.Header.Set("Origin", origin)
	handler.ServeHTTP(response, request)
	return response
}

func TestABuildWithoutTheBundleSaysHowToGetIt(t *testing.T) {
	if _, err := newPage(fstest.MapFS{"bundle/.gitignore": {}}); err == nil || !strings.Contains(err.Error(), "make ui") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	listener, err := Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if address := netip.MustParseAddrPort(listener.Addr().String()); !address.Addr().IsLoopback() {
		t.Errorf("it listens on %v", address)
	}
}

func TestOnlyLoopbackHostsAreAnswered(t *testing.T) {
	handler := newHandler(t, nil)
	for want, hosts := range map[int][]string{
		http.StatusOK:        {"127.0.0.1:8123", "127.0.0.1", "localhost:9", "LOCALHOST", "[::1]:8123"},
		http.StatusForbidden: {"", "shop.example", "localhost.example:8123", "127.0.0.1.example", "0.0.0.0:8123", "192.0.2.1"},
	} {
		for _, host := range hosts {
			for _, path := range []string{"/", "/profile", "/saved"} {
				if got := ask(handler, http.MethodGet, host, path, "").Code; got != want {
					t.Errorf("%q%s gets %d, want %d", host, path, got, want)
				}
			}
		}
	}
}

func TestOnlyThePageItselfCanRefreshAndAFailureKeepsTheProfile(t *testing.T) {
	reloads := 0
	handler := newHandler(t, func() (*usage.Profile, error) {
		if reloads++; reloads == 1 {
			return usage.Build(usagetest.Synthetic(4)), nil
		}
		return nil, errors.New("it has gone\x1b")
	})
	profile := func() string { return ask(handler, http.MethodGet, "localhost", "/profile", "").Body.String() }
	refresh := func(origin string) *httptest.ResponseRecorder {
		return ask(handler, http.MethodPost, "localhost", "/refresh", origin)
	}
	first := profile()
	if got := refresh("http://shop.example").Code; got != http.StatusForbidden || reloads > 0 {
		t.Fatalf("another site got %d and caused %d reloads", got, reloads)
	}
	second := refresh("http://localhost").Body.String()
	if second == first || profile() != second {
		t.Error("a refresh did not replace the profile")
	}
	if got := refresh("http://localhost"); got.Code != http.StatusBadGateway || got.Body.String() != "it has gone\\x1b\n" || profile() != second {
		t.Errorf("a failed refresh got %d %q, or lost the profile", got.Code, got.Body)
	}
}
