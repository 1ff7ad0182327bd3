package daemon

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

type runningAgent struct {
	url    string
	stop   func()
	source addon.Source
}

func startAgent(t *testing.T, config Config) *runningAgent {
	t.Helper()
	config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	if config.Interval == 0 {
		config.Interval = 50 * time.Millisecond
	}
	if config.Proc == "" {
		config.Proc = discover.Proc(t.TempDir())
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done, lent := make(chan struct{}), make(chan addon.Source, 1)
	config.AddOns = append(config.AddOns, func(_ context.Context, host addon.Host) error {
		lent <- host.Source
		return nil
	})
	go func() {
		defer close(done)
		if err := Run(ctx, config, listener); err != nil {
			t.Error(err)
		}
	}()
	agent := &runningAgent{"http://" + listener.Addr().String(), func() { cancel(); <-done }, <-lent}
	t.Cleanup(agent.stop)
	return agent
}

func (a *runningAgent) get(t testing.TB, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, a.url+path, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(content)
}

// sum adds up the series that a query such as `oakum_live_bytes pod="web"` selects.
func sum(scrape, query string) (total float64, series int) {
	name, labels, _ := strings.Cut(query, " ")
	for line := range strings.Lines(scrape) {
		selected := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for label := range strings.FieldsSeq(labels) {
			selected = selected && (strings.Contains(line, "{"+label) || strings.Contains(line, ","+label))
		}
		var value float64
		if selected {
			_, _ = fmt.Sscan(line[strings.LastIndexByte(line, ' '):], &value)
			total, series = total+value, series+1
		}
	}
	return total, series
}

func (a *runningAgent) awaitThat(t testing.TB, query string, holds func(total float64, series int) bool) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		_, scrape := a.get(t, "/metrics")
		if total, series := sum(scrape, query); !holds(total, series) {
			return fmt.Errorf("%s is %g over %d series in:\n%.20000s", query, total, series, scrape)
		}
		return nil
	})
}

func (a *runningAgent) await(t testing.TB, query string, want float64) {
	t.Helper()
	a.awaitThat(t, query, func(total float64, series int) bool { return series > 0 && total == want })
}

func (a *runningAgent) awaitAbove(t testing.TB, query string, least float64) {
	t.Helper()
	a.awaitThat(t, query, func(total float64, _ int) bool { return total > least })
}

func (a *runningAgent) awaitNone(t testing.TB, query string) {
	t.Helper()
	a.awaitThat(t, query, func(_ float64, series int) bool { return series == 0 })
}

func (a *runningAgent) awaitState(t testing.TB, container string, want state) {
	t.Helper()
	a.await(t, fmt.Sprintf("oakum_container_state container=%q state=%q reason=%q", container, want.name, want.reason), 1)
}

func awaitCeiling(t *testing.T, statsDir string, want abi.Mode) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		if content, err := os.ReadFile(filepath.Join(statsDir, abi.ControlFileName)); !bytes.Equal(content, abi.EncodeControl(want)) {
			return fmt.Errorf("the control file is not %s: %x, %w", want, content, err)
		}
		return nil
	})
}

// givenPods is a PodSource that a test fills.
type givenPods struct {
	pods atomic.Pointer[[]*discover.Pod]
}

func given(pods ...*discover.Pod) *givenPods {
	g := new(givenPods)
	g.set(pods...)
	return g
}

func (g *givenPods) set(pods ...*discover.Pod)                    { g.pods.Store(&pods) }
func (g *givenPods) Start(context.Context, discover.Events) error { return nil }
func (g *givenPods) Pods() []*discover.Pod                        { return *g.pods.Load() }

// podOf returns a running pod with one container of the same name, and that container's stats directory.
func podOf(t *testing.T, name string) (*discover.Pod, string) {
	t.Helper()
	pod := &discover.Pod{
		UID: name, Namespace: "shop", Name: name, StatsVolume: t.TempDir(),
		Containers: []discover.Container{{Name: name, Life: discover.Running, ID: nodetest.ContainerID(name)}},
	}
	must(t, os.Mkdir(filepath.Join(pod.StatsVolume, name), 0o750))
	return pod, filepath.Join(pod.StatsVolume, name)
}

func withKillSwitch(pod *discover.Pod, position discover.Switch) *discover.Pod {
	changed := *pod
	changed.KillSwitch = position
	return &changed
}
