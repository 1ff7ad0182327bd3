package otlp

import (
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/test/nodetest"
)

const mebibyte = 1 << 20

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties sync.Pools.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnOutageCostsBoundedMemoryAndTheNewestFindingsArriveAfterIt(t *testing.T) {
	const findings, mostGrowth = 4 * maxWaitingFindings, 6 * mebibyte
	longStack := slices.Repeat([]*agentv1.Frame{{Function: strings.Repeat("f", 500), File: "a.c"}}, 20)
	for _, outage := range []string{"refusing", "hanging"} {
		t.Run(outage, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, protocol string) {
				address, end := nodetest.FreeAddress(t), func() {}
				if outage == "hanging" {
					end = serve(t, address, hang)
				}
				node := startNode(t, 20, to(protocol, address)+"_TIMEOUT=300")
				node.awaitHealth(t, 2, "oakum_agent_otlp_requests_total", resultFailed, "metrics")
				heap, goroutines := heapBytes(), runtime.NumGoroutine()

				for i := range findings {
					node.findings <- addon.Finding{Container: container(i), Site: &agentv1.Site{Stack: longStack}}
				}
				node.awaitHealth(t, 8, "oakum_agent_otlp_requests_total", resultFailed, "metrics")
				node.awaitHealth(t, 1, "oakum_agent_otlp_requests_total", resultFailed, "logs")
				growth, added := heapBytes()-heap, runtime.NumGoroutine()-goroutines
				t.Logf("the heap grew by %.1f MiB, with %d goroutines more", float64(growth)/mebibyte, added)
				if growth > mostGrowth || added > 20 {
					t.Fatal("that is too much")
				}
				node.awaitHealth(t, findings-maxWaitingFindings-1, "oakum_agent_otlp_dropped_findings_total")

				end()
				collector := startCollector(t, protocol, address, "")
				collector.awaitPoint(t, "oakum_live_bytes", "web-19")
				collector.awaitRecord(t, "oakum.leak.found", container(findings-maxWaitingFindings).Pod)
				collector.awaitRecord(t, "oakum.leak.found", container(findings-1).Pod)
			})
		})
	}
}

func TestAnAnswerThatIsNoCollectorsCountsAsAFailure(t *testing.T) {
	var readToTheEnd atomic.Bool
	for name, handler := range map[string]http.HandlerFunc{
		"a huge page": func(response http.ResponseWriter, _ *http.Request) {
			if _, err := response.Write(make([]byte, 64*mebibyte)); err == nil {
				readToTheEnd.Store(true)
			}
		},
		"a redirect to a login page": func(response http.ResponseWriter, request *http.Request) {
			if request.URL.Path != "/login" {
				http.Redirect(response, request, "/login", http.StatusFound)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			address := nodetest.FreeAddress(t)
			serve(t, address, handler)
			startNode(t, 0, to(protocolHTTP, address)).awaitHealth(t, 1, "oakum_agent_otlp_requests_total", resultFailed, "metrics")
		})
	}
	if readToTheEnd.Load() {
		t.Error("the whole page was read")
	}
}
