package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
)

// Reload reads a live target anew.
type Reload func() (*usage.Profile, error)

type handler struct {
	page      *Page
	reload    Reload
	reloading sync.Mutex
	data      atomic.Pointer[[]byte]
}

// Handler serves the page for a profile. With a nil reload, the page cannot be refreshed.
func (p *Page) Handler(profile *usage.Profile, reload Reload) (http.Handler, error) {
	h := &handler{page: p, reload: reload}
	if err := h.show(profile); err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", h.servePage)
	routes.HandleFunc("GET /profile", h.serveProfile)
	routes.HandleFunc("GET /saved", h.serveSaved)
	if reload != nil {
		routes.HandleFunc("POST /refresh", h.refresh)
	}
	return loopbackOnly(http.NewCrossOriginProtection().Handler(routes)), nil
}

func (h *handler) show(profile *usage.Profile) error {
	data, err := encode(profile)
	if err == nil {
		h.data.Store(&data)
	}
	return err
}

// These three can fail only when the browser has gone.

func (h *handler) servePage(w http.ResponseWriter, _ *http.Request) {
	from := originFile
	if h.reload != nil {
		from = originLive
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = h.page.write(w, from, "")
}

func (h *handler) serveProfile(w http.ResponseWriter, _ *http.Request) {
	data := *h.data.Load()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data)
}

func (h *handler) serveSaved(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Disposition", "attachment")
	_ = h.page.save(w, *h.data.Load())
}

// refresh keeps the last profile if it fails, since that may be all that is left of the process.
func (h *handler) refresh(w http.ResponseWriter, r *http.Request) {
	h.reloading.Lock()
	profile, err := h.reload()
	if err == nil {
		err = h.show(profile)
	}
	h.reloading.Unlock()
	if err != nil {
		http.Error(w, report.Printable(err.Error()), http.StatusBadGateway)
		return
	}
	h.serveProfile(w, r)
}

// loopbackOnly keeps out a site whose name was made to resolve to this machine. Any port will do,
// so that the page works through a tunnel.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if address, _ := netip.ParseAddr(host); !address.IsLoopback() && !strings.EqualFold(host, "localhost") {
			http.Error(w, "oakum ui answers only to localhost and loopback addresses", http.StatusForbidden)
			return
		}
		// The rest of the policy is in the page, so that a saved copy has it too.
		w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// BehindSecret serves next under a path that nobody can guess, since any user can connect to loopback.
// A cookie would not do: browsers send it to every port of a host.
func BehindSecret(next http.Handler) (guarded http.Handler, path string) {
	path = "/" + rand.Text() + "/"
	next = http.StripPrefix(strings.TrimSuffix(path, "/"), next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.URL.Path[:min(len(r.URL.Path), len(path))]; subtle.ConstantTimeCompare([]byte(given), []byte(path)) != 1 {
			http.Error(w, "open the whole address that oakum ui printed, with its last slash", http.StatusForbidden)
			return
		}
		w.Header().Set("Referrer-Policy", "no-referrer")
		next.ServeHTTP(w, r)
	}), path
}

// Listen takes a port on loopback, or any free one for 0.
func Listen(port uint16) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
}

// Serve returns nil once ctx ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
