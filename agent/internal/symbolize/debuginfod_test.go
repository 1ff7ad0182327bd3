package symbolize_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/symbolize"
)

// Debian's debuginfod cannot be told to listen on loopback alone, so a file server has its layout.
const published = "mkdir -p server/buildid/" + buildID + "; mv shop.debug server/buildid/" + buildID + "/debuginfo"

func serve(t *testing.T, handler http.Handler) (*symbolize.Debuginfod, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return &symbolize.Debuginfod{
		URLs: []string{server.URL}, CacheDirectory: t.TempDir(), MaxFileBytes: 1 << 20, MaxCacheBytes: 2 << 20, MaxTime: time.Minute,
	}, &requests
}

func (f *fixture) server() http.Handler { return http.FileServer(http.Dir(f.root + "/server")) }

func cachedBytes(t *testing.T, d *symbolize.Debuginfod) (total int64) {
	entries, err := os.ReadDir(d.CacheDirectory)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		info, _ := entry.Info()
		total += info.Size()
	}
	return total
}

func TestADebugFileAndItsDwzFileAreFetchedOnceFromTheServerThatHasThem(t *testing.T) {
	f := newFixture(t, "")
	f.shell(packaged + "; mv usr/lib/debug/.build-id/01/* shop.debug; " + published +
		"; to=server/buildid/$(readelf -n " + supplement + " | sed -n 's/.*Build ID: //p'); mkdir $to; mv " + supplement + " $to/debuginfo")
	d, requests := serve(t, f.server())
	empty, _ := serve(t, http.NotFoundHandler())
	d.URLs = append(empty.URLs, d.URLs...)
	f.expectSource(symbolize.Options{Debuginfod: d})
	f.root = ""
	f.expectSource(symbolize.Options{Debuginfod: d})
	if requests.Load() != 2 {
		t.Errorf("there were %d requests", requests.Load())
	}
}

func TestNoServerIsAskedForWhatIsAtHandKnownToBeMissingOrNoBuildID(t *testing.T) {
	f := newFixture(t, "")
	d, requests := serve(t, http.NotFoundHandler())
	options := symbolize.Options{DebugInfo: true, Debuginfod: d}
	f.expectSource(options)
	f.shell("strip app/shop")
	for range 2 {
		if _, problem := f.resolve(options); problem != nil {
			t.Error(problem)
		}
	}
	f.mapping.BuildID = "../../metrics?"
	_, _ = f.resolve(options)
	if requests.Load() != 1 {
		t.Errorf("there were %d requests", requests.Load())
	}
}

func TestABadAnswerIsRefusedAndNotKept(t *testing.T) {
	f := newFixture(t, "")
	program := f.read()
	f.shell("strip app/shop")
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		problem string
	}{
		"another build": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte(strings.ReplaceAll(string(program), "\x01\x23\x45\x67", "\x01\x23\x45\x68")))
		}, "another build id"},
		"a login page": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("<p>", 100)) }, "not a usable ELF"},
		"an error":     {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }, "status 502"},
		"too large":    {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9000000000") }, "DEBUGINFOD_MAXSIZE"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(program)
			}
		}, "DEBUGINFOD_MAXSIZE"},
		"silent": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "DEBUGINFOD_MAXTIME"},
	} {
		d, _ := serve(t, c.handler)
		if name == "silent" {
			d.MaxTime = 100 * time.Millisecond
		}
		frames, problem := f.resolve(symbolize.Options{DebugInfo: true, Debuginfod: d})
		if frames[0].File != "" || !strings.Contains(fmt.Sprint(problem), c.problem) || cachedBytes(t, d) != 0 {
			t.Errorf("%s: got %+v (%v), and %d bytes are cached", name, frames, problem, cachedBytes(t, d))
		}
	}
}

func TestTheDownloadCacheDropsItsOldestFilesAndReplacesADamagedOne(t *testing.T) {
	f := newFixture(t, "")
	f.shell(split + published)
	d, _ := serve(t, f.server())
	f.shell("cd " + d.CacheDirectory + "; truncate -s 1M aa bb; touch -d yesterday aa; seq 100 > " + buildID)
	f.expectSource(symbolize.Options{Debuginfod: d})
	if left := f.shell("ls " + d.CacheDirectory); left != buildID+"\nbb\n" || cachedBytes(t, d) > d.MaxCacheBytes {
		t.Errorf("the cache holds %q", left)
	}
}

func TestDebuginfodIsSetByItsUsualVariables(t *testing.T) {
	set := func(urls, size string) (*symbolize.Debuginfod, error) {
		t.Setenv("DEBUGINFOD_URLS", urls)
		t.Setenv("DEBUGINFOD_MAXSIZE", size)
		t.Setenv("DEBUGINFOD_MAXTIME", "5")
		t.Setenv("DEBUGINFOD_CACHE_PATH", "/cache")
		return symbolize.DebuginfodFromEnv()
	}
	if d, err := set(" \r\n", ""); d != nil || err != nil {
		t.Errorf("with no server: %+v, %v", d, err)
	}
	want := &symbolize.Debuginfod{
		URLs: []string{"https://a.invalid", "http://b.invalid/x"}, CacheDirectory: "/cache/oakum-debuginfod",
		MaxFileBytes: 1000, MaxCacheBytes: 1 << 30, MaxTime: 5 * time.Second,
	}
	if d, err := set("https://a.invalid/  http://b.invalid/x\r\n", " 1000\r"); !reflect.DeepEqual(d, want) {
		t.Errorf("got %+v, %v", d, err)
	}
	for _, c := range [][3]string{{"a.invalid", "", "DEBUGINFOD_URLS"}, {"http://a.invalid", "512Mi", "whole number of bytes"}} {
		if _, err := set(c[0], c[1]); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q gives %v", c, err)
		}
	}
}
