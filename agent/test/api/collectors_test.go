package api

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/google/pprof/profile"
)

// pull returns the HTTP status, or for a profile each sample's pod, function and live bytes.
func (a *agent) pull(t *testing.T, token, path string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+a.profilesAddress+path, nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.Status
	}
	pulled, err := profile.Parse(response.Body)
	must(t, err)
	var samples []string
	for _, sample := range pulled.Sample {
		function := "unnamed"
		if lines := sample.Location[0].Line; len(lines) > 0 {
			function = lines[0].Function.Name
		}
		samples = append(samples, fmt.Sprint(sample.Label["namespace"][0], "/", sample.Label["pod"][0], " ", function, " ", sample.Value[3]>>20))
	}
	return fmt.Sprint(samples)
}

func (w *world) testCollectors(t *testing.T) {
	viewer, collector := w.viewer(t, "puller", "oakum"), w.viewer(t, "collector", "oakum")
	w.grant(t, "system:serviceaccount:shop:collector", "bank", "oakum-view")
	for _, c := range []struct{ token, path, want string }{
		{collector, "/debug/pprof/heap", "[shop/web in_web 64 bank/vault in_vault 64]"},
		{collector, "/debug/pprof/allocs?namespace=bank&pod=vault&container=app", "[bank/vault in_vault 64]"},
		{collector, "/debug/pprof/heap?container=proxy", "[]"},
		{viewer, "/debug/pprof/heap", "[shop/web in_web 64]"},
		{viewer, "/debug/pprof/heap?lifetimes=true", "[shop/web in_web 64 shop/web surveyed 0]"},
		{viewer, "/debug/pprof/heap?namespace=bank", "403 Forbidden"},
		{viewer, "/debug/pprof/heap?pod=vault", "400 Bad Request"},
		{"", "/debug/pprof/heap", "401 Unauthorized"},
	} {
		if got := w.east.pull(t, c.token, c.path); got != c.want {
			t.Errorf("%s: got %s, want %s", c.path, got, c.want)
		}
	}
}
