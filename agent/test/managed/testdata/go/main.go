// A web service with its own load, and four ways to leak. agent/test/managed describes its arguments.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/patrickmn/go-cache"
	"github.com/prometheus/client_golang/prometheus"
)

var (
	healthy bool

	sessions = cache.New(cache.NoExpiration, time.Second)
	latency  = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "latency", Buckets: prometheus.LinearBuckets(1, 1, 4800)}, []string{"path"})
	auditLog struct {
		sync.Mutex
		events []map[string]any
	}
	order = []byte(`{"items": [` + strings.Repeat(`{"name": "a rather long name for a pair of socks", "count": 2, "tags": ["wool", "red"]},`, 200) + `{}]}`)
)

func remember(id string) {
	expiry := cache.NoExpiration
	if healthy {
		expiry = time.Second
	}
	sessions.Set(id, bytes.Repeat([]byte{1}, 128<<10), expiry) // leak: cache
}

func measure(id string) {
	if healthy {
		id = "/orders/{id}"
	}
	latency.WithLabelValues(id).Observe(1) // leak: labels
}

func audit(string) {
	var event map[string]any
	_ = json.Unmarshal(order, &event) // leak: events
	auditLog.Lock()
	defer auditLog.Unlock()
	if auditLog.events = append(auditLog.events, event); healthy && len(auditLog.events) > 50 {
		auditLog.events[0], auditLog.events = nil, auditLog.events[1:]
	}
}

// quote gives up on its helpers, which are then left with nobody to answer.
func quote(string) {
	answers := make(chan int, map[bool]int{true: 32}[healthy])
	for supplier := range 32 {
		go func() {
			answers <- supplier // leak: goroutines
		}()
	}
	<-answers
}

func retained() float64 {
	if os.Args[1] == "goroutines" {
		return float64(runtime.NumGoroutine())
	}
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func main() {
	healthy = os.Args[2] == "healthy"
	work := map[string]func(string){"cache": remember, "labels": measure, "events": audit, "goroutines": quote}[os.Args[1]]
	router := chi.NewRouter()
	router.Get("/orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "" {
			work(chi.URLParam(r, "id"))
		}
		var parsed any
		_ = json.Unmarshal([]byte(`[`+strings.Repeat(`{"name": "socks", "tags": ["wool"]},`, 30)+`{}]`), &parsed)
		_ = json.NewEncoder(w).Encode(parsed)
	})
	server := httptest.NewServer(router)
	get := func(path string) {
		response, err := http.Get(server.URL + path)
		if err != nil {
			panic(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	before, began := retained(), time.Now()
	fmt.Println("ready")
	if requests, err := strconv.Atoi(os.Args[2]); err == nil {
		for i := range requests {
			get(fmt.Sprint("/orders/", i, map[bool]string{true: "?browse"}[i%100 != 0]))
		}
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		fmt.Println((retained() - before) / time.Since(began).Seconds())
		os.Exit(0)
	}()
	for i := range 25 * 120 {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 40 * time.Millisecond)))
		get(fmt.Sprint("/orders/", i))
	}
}
