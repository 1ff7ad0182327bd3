//go:build scripts

package scripts

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/test/nodetest"
)

const turnsPerSecond, warmUpTurns = 20, 200

// A service is a real framework, with a path for each of its leaks and /work for healthy traffic.
type service struct {
	file    string
	command func(address string) []string
	leaks   []string // the first is tried without -soak too
}

var services = map[string]service{
	"flask": {"flask_shop.py", func(address string) []string {
		return []string{python, "-m", "gunicorn", "--workers=2", "--threads=2", "--preload", "--log-level=error", "--bind", address, "flask_shop:app"}
	}, []string{"objects", "numpy", "sqlalchemy", "ujson"}},
	"aiohttp": {"aiohttp_shop.py", func(address string) []string {
		return []string{python, "aiohttp_shop.py", address}
	}, []string{"tasks"}},
	"sinatra": {"sinatra_shop.ru", func(address string) []string {
		return []string{ruby, "/usr/bin/puma", "--threads=4:4", "--environment=production", "--quiet", "--bind=tcp://" + address, "sinatra_shop.ru"}
	}, []string{"json", "log", "nokogiri", "cache"}},
}

type server struct {
	*program
	address string
	client  http.Client
	turns   atomic.Int32
}

func (s service) start(t testing.TB, environment []string) *server {
	t.Helper()
	address := nodetest.FreeAddress(t)
	// Each request has a connection of its own, so that all workers get some.
	running := &server{program: start(t, environment, s.command(address)...), address: address, client: http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	within(t, 2*time.Minute, func() error { return running.get("work", 0) })
	return running
}

func (s *server) get(path string, turn int) error {
	response, err := s.client.Get(fmt.Sprintf("http://%s/%s/%d", s.address, path, turn))
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("/%s gave %s: %s", path, response.Status, body)
	}
	return errors.Join(err, response.Body.Close())
}

// load asks for each path in each turn, and calls check every few seconds until it is satisfied.
func (s *server) load(t *testing.T, limit time.Duration, paths []string, check func(elapsed time.Duration) error) {
	began, failed := time.Now(), make(chan error, 1)
	go func() {
		turns := time.NewTicker(time.Second / turnsPerSecond)
		defer turns.Stop()
		var err error
		for turn := 0; err == nil && t.Context().Err() == nil; turn++ {
			for _, path := range paths {
				err = errors.Join(err, s.get(path, turn))
			}
			s.turns.Add(1)
			<-turns.C
		}
		failed <- err
	}()
	within(t, limit, func() error {
		select {
		case err := <-failed:
			t.Fatal(err)
		default:
		}
		return check(time.Since(began))
	})
}

// sum adds up a figure of the kernel's over the server and its workers.
func (s *server) sum(t testing.TB, figure func(procfs.Proc) float64) (total float64) {
	all, err := procfs.AllProcs()
	must(t, err)
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PGRP == s.Process.Pid {
			total += figure(p)
		}
	}
	return total
}

func anonymousBytes(p procfs.Proc) float64 {
	status, _ := p.NewStatus()
	return float64(status.RssAnon)
}

func TestALeakInARealServiceIsFirstWithItsRate(t *testing.T) {
	t.Parallel()
	for name, s := range services {
		for n, leak := range s.leaks {
			if n > 0 && !*soak {
				break
			}
			t.Run(name+"-"+leak, func(t *testing.T) {
				t.Parallel()
				findsLeak(t, s, leak)
			})
		}
	}
}

// The true rate is the kernel's, from when the service has warmed up.
func findsLeak(t *testing.T, s service, leak string) {
	const warmUp, leastPeriod = 6 * time.Second, 10 * time.Second
	line := marked(t, programPath(t, s.file), "leaks: "+leak)
	running := s.start(t, preloaded(t, library))
	var since time.Duration
	var bytesThen float64
	running.load(t, time.Minute, []string{"work", leak}, func(elapsed time.Duration) error {
		bytes := running.sum(t, anonymousBytes)
		if since < warmUp {
			since, bytesThen = elapsed, bytes
		}
		if elapsed-since < leastPeriod {
			return errors.New("it is too soon to know the true rate")
		}
		truth, sites := (bytes-bytesThen)/(elapsed-since).Seconds(), running.leaks(t)
		if len(sites) == 0 {
			return errors.New("no site is listed")
		}
		first, rate := report.OwnFrames(sites[0].Stack, 1)[0], sites[0].GrowthBytesPerSecond
		if filepath.Base(first.File) != s.file || int(first.Line) != line || math.Abs(rate/truth-1) > 0.25 {
			return fmt.Errorf("the first is %v at %.0f B/s, and not line %d at %.0f B/s", first, rate, line, truth)
		}
		t.Logf("first of %d after %.0f s (target: 60), at %+.0f%% of the true %.1f MB/s (target: within 25%%)", len(sites), elapsed.Seconds(), 100*(rate/truth-1), truth/1e6)
		return nil
	})
}

func TestHealthyTwinsListNothing(t *testing.T) {
	t.Parallel()
	period := 24 * time.Second
	if *soak {
		period = time.Minute
	}
	for name, s := range services {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			running := s.start(t, preloaded(t, library, "HEALTHY=1"))
			running.load(t, 3*time.Minute, append([]string{"work"}, s.leaks...), func(elapsed time.Duration) error {
				// Until its stores are full, it does grow.
				if running.turns.Load() < warmUpTurns {
					return errors.New("it has not warmed up")
				}
				if text, _ := running.oakum(t, "leaks"); len(running.leaks(t)) > 0 {
					t.Fatalf("after %v:\n%s", elapsed, text)
				}
				if elapsed < period {
					return errors.New("it has not been watched for long enough")
				}
				return nil
			})
			if _, err := running.snapshot(); err != nil {
				t.Errorf("it was not watched: %v", err)
			}
		})
	}
}

func cpuSeconds(p procfs.Proc) (seconds float64) {
	threads, _ := procfs.AllThreads(p.PID)
	for _, thread := range threads {
		times, _ := thread.Schedstat()
		seconds += float64(times.RunningNanoseconds) / 1e9
	}
	return seconds
}

// BenchmarkCPU keeps a plain server and one under oakum busy by turns, with the same requests.
func BenchmarkCPU(b *testing.B) {
	const pairs, requests, target = 63, 200, 2.0
	for name, s := range services {
		b.Run(name, func(b *testing.B) {
			servers := []*server{s.start(b, nil), s.start(b, preloaded(b, library))}
			var ratios []float64
			for pair := range pairs + 1 {
				var seconds [2]float64
				for _, n := range []int{pair % 2, 1 - pair%2} {
					seconds[n] = -servers[n].sum(b, cpuSeconds)
					for turn := range requests {
						must(b, servers[n].get("work", turn))
					}
					seconds[n] += servers[n].sum(b, cpuSeconds)
				}
				ratios = append(ratios, seconds[1]/seconds[0])
			}
			ratios = slices.Sorted(slices.Values(ratios[1:]))
			added := func(quartile int) float64 { return 100 * (ratios[pairs*quartile/4] - 1) }
			b.Logf("oakum adds %+.1f%% CPU (quartiles %+.1f%% and %+.1f%%; target: under %.0f%%)", added(2), added(1), added(3), target)
			if added(2) >= target {
				b.Error("that misses the target")
			}
		})
	}
}
