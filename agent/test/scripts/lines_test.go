//go:build scripts

package scripts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/test/nodetest"
)

const library = "bin/liboakum.so"

func TestEachObjectIsAtTheLineThatTheInterpreterGives(t *testing.T) {
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		p := start(t, preloaded(t, library), string(i), i.script(t, "positions"), cmp.Or(os.Getenv("SEED"), "1"))
		var places []abi.Source
		if line := p.line(t); json.Unmarshal([]byte(line), &places) != nil || len(places) < 80 {
			t.Fatalf("it said %s%s", line, p.finish(t))
		}
		within(t, 20*time.Second, func() error {
			snapshot, err := p.snapshot()
			if err != nil {
				return err
			}
			missing := slices.Clone(places)
			for n := range snapshot.Sites {
				found := blamed(snapshot, &snapshot.Sites[n])
				missing = slices.DeleteFunc(missing, func(place abi.Source) bool {
					return snapshot.Sites[n].LiveBytes >= 4<<20 && place.File == found.File && place.Line == found.Line && strings.HasSuffix(found.Function, place.Function)
				})
			}
			if len(missing) > 0 {
				return fmt.Errorf("of %d places, these have no site: %+v", len(places), missing)
			}
			return nil
		})
	})
}

func TestTwoLinesBehindOneCStackAreRoutedApart(t *testing.T) {
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		script := i.script(t, "two_lines")
		p := start(t, preloaded(t, library, "OAKUM_STALE_AFTER=2s"), string(i), script)
		p.line(t)
		within(t, 50*time.Second, func() error {
			snapshot, err := p.snapshot()
			if err != nil {
				return err
			}
			var leak abi.Site
			for n := range snapshot.Sites {
				site := &snapshot.Sites[n]
				if found := blamed(snapshot, site); found.File == script && found.Line == marked(t, script, "leaks: small") {
					leak.LiveBytes += site.LiveBytes
					leak.WatchedBytes += site.WatchedBytes
					leak.AllocatedBytesTotal += site.AllocatedBytesTotal
				}
			}
			// The healthy line allocates as much, and frees it. On the leak's route, that would be counted here.
			if leak.WatchedBytes < 12<<20 || leak.AllocatedBytesTotal > leak.LiveBytes*5/4 {
				return fmt.Errorf("the leak allocated %d bytes and holds %d, of which %d are watched", leak.AllocatedBytesTotal, leak.LiveBytes, leak.WatchedBytes)
			}
			return nil
		})
	})
}

func TestEveryOutputHasTheLine(t *testing.T) {
	t.Parallel()
	script := interpreter(python).script(t, "two_lines")
	line := marked(t, script, "leaks: small")
	p := start(t, preloaded(t, library), python, "-I", script)
	p.line(t)
	within(t, time.Minute, func() error {
		if sites := p.leaks(t); len(sites) != 1 {
			return fmt.Errorf("the leaks are %v", sites)
		}
		return nil
	})
	file := filepath.Join(t.TempDir(), "saved")
	outputs := map[string]string{}
	outputs["leaks"], _ = p.oakum(t, "leaks")
	outputs["usage"], _ = p.oakum(t, "usage")
	p.oakum(t, "snapshot", "-o", file)
	outputs["snapshot"] = start(t, nil, nodetest.Built(t, "bin/oakum"), "scan", file).finish(t)
	p.oakum(t, "profile", "-o", file)
	raw, err := os.ReadFile(file)
	must(t, err)
	parsed, err := profile.ParseData(raw)
	must(t, err)
	outputs["profile"] = parsed.String()
	for name, output := range outputs {
		if !strings.Contains(output, "handle") || !strings.Contains(output, fmt.Sprintf("two_lines.py:%d", line)) {
			t.Errorf("%s lacks the line:\n%s", name, output)
		}
	}
}

func TestSmallObjectsComeFromMallocUnlessTheUserChose(t *testing.T) {
	const script = `import os, subprocess, sys
print(sys.getallocatedblocks() == 0, os.environ.get("PYTHONMALLOC"), b"PYTHONMALLOC" in subprocess.check_output("/usr/bin/env"))`
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		if i.isRuby() {
			return
		}
		for _, c := range []struct{ flag, choice, want string }{
			{"-B", "", "True None False"},
			{"-E", "", "True None False"},
			{"-I", "", "True None False"},
			{"-Xdev", "", "False None False"},
			{"-B", "PYTHONMALLOC=pymalloc", "False pymalloc True"},
			{"-E", "PYTHONMALLOC=pymalloc", "True pymalloc True"},
		} {
			if got := start(t, preloaded(t, library, strings.Fields(c.choice)...), string(i), c.flag, "-c", script).finish(t); got != c.want+"\nended with <nil>" {
				t.Errorf("with %s %s, got %q, want %q", c.flag, c.choice, got, c.want)
			}
		}
	})
}

func TestAnInterpreterThatCannotBeReadGetsNativeFramesAndAReason(t *testing.T) {
	const script = `import ctypes, time
libc = ctypes.CDLL(None)
for _ in range(1200):
    libc.strdup(b"x" * 200000)
    time.sleep(0.05)`
	if *declined == "" {
		t.Skip("Debian has no such Python; make soak-scripts installs some")
	}
	forEach(t, *declined, func(t *testing.T, i interpreter) {
		p := start(t, preloaded(t, library), string(i), "-c", script)
		within(t, time.Minute, func() error {
			if _, err := p.snapshot(); err != nil {
				return err
			}
			if output, notes := p.oakum(t, "leaks", "--json"); !strings.Contains(output, "strdup") || !strings.Contains(notes, "no lines of Python 3.") {
				return errors.New(notes + output)
			}
			return nil
		})
	})
}

func TestStressAgreesWithThePlainRunWhenSamplingIsAHundredTimesDenser(t *testing.T) {
	rounds := "2"
	if *soak {
		rounds = "10"
	}
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		command := []string{string(i), i.script(t, "stress"), rounds}
		want := start(t, nil, command...).finish(t)
		if !strings.HasSuffix(want, "ended with <nil>") {
			t.Fatalf("the plain run failed:\n%s", want)
		}
		// With a stale time, lines are also read to route allocations, outside any lock.
		for _, setting := range []string{"OAKUM_MODE=observe", "OAKUM_STALE_AFTER=1s"} {
			p := start(t, preloaded(t, "build/dense/liboakum.so", setting), command...)
			var got string
			for range strings.Count(want, "\n") {
				got += p.line(t)
			}
			within(t, 20*time.Second, func() error { return wasSampledAt(t, p, command[1]) })
			if got += p.finish(t); got != want {
				t.Errorf("with %s, got:\n%s\nwant:\n%s", setting, got, want)
			}
		}
	})
}

func wasSampledAt(t *testing.T, p *program, file string) error {
	snapshot, err := p.snapshot()
	if err != nil {
		return err
	}
	samples := snapshot.Totals.SamplesTotal
	if samples < 1000 || !slices.ContainsFunc(snapshot.Mappings, func(m abi.Mapping) bool { return m.Source.File == file }) {
		return fmt.Errorf("%d samples are too few, or have no line of %s", samples, file)
	}
	t.Logf("%d samples", samples)
	return nil
}

// Each grows steadily for as long as it is watched, as a leak does.
func TestSlowImportsAndUncollectedGarbageAreNoLeaks(t *testing.T) {
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		p := start(t, preloaded(t, library), string(i), i.script(t, "innocent"), t.TempDir())
		p.line(t)
		snapshot, err := p.snapshot()
		must(t, err)
		if !slices.ContainsFunc(snapshot.Sites, func(site abi.Site) bool { return site.LiveBytes > 4<<20 && site.RisingSecondsTotal >= 10 }) {
			t.Errorf("no site has grown")
		}
		if sites := p.leaks(t); len(sites) > 0 {
			t.Errorf("these are listed: %v", sites)
		}
	})
}

// Each new page of Ruby's own heap has a record from malloc, made under whichever line is running.
func TestRubysOwnHeapIsBlamedOnNoInnocentLine(t *testing.T) {
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		if !i.isRuby() {
			return
		}
		script := i.script(t, "small_objects")
		p := start(t, preloaded(t, library), string(i), script)
		p.line(t)
		within(t, 20*time.Second, func() error {
			snapshot, err := p.snapshot()
			if err != nil {
				return err
			}
			var records, innocent uint64
			for n := range snapshot.Sites {
				site := &snapshot.Sites[n]
				if found := blamed(snapshot, site); site.Flags&abi.SiteBookkeeping != 0 {
					records += site.LiveBytes
				} else if found.File == script && found.Line == marked(t, script, "healthy") {
					innocent += site.LiveBytes
				}
			}
			if records < 100<<10 || innocent > records/4 {
				return fmt.Errorf("%d bytes are known as records, and %d are put down to the healthy line", records, innocent)
			}
			return nil
		})
	})
}

func TestAnInterpreterThatIsLoadedLateGetsAReason(t *testing.T) {
	t.Parallel()
	host := filepath.Join(t.TempDir(), "host")
	if output := start(t, []string{"PATH=/usr/bin"}, "/usr/bin/cc", "late_python.c", "-o", host).finish(t); output != "ended with <nil>" {
		t.Fatal(output)
	}
	p := start(t, preloaded(t, library), host, "-c", "kept = [bytes(10000) for _ in range(2000)]; print(flush=True); input()")
	p.line(t)
	within(t, 20*time.Second, func() error {
		if _, notes := p.oakum(t, "leaks"); !strings.Contains(notes, "no lines of Python: it was loaded after") {
			return errors.New(notes)
		}
		return nil
	})
}

// A debugger stops at a probe as a profiler would, and needs no privilege for it.
func TestOpenTelemetrysProbesFireForASampledObject(t *testing.T) {
	t.Parallel()
	output := start(t, nil, "/usr/bin/gdb", "-nx", "-batch", "-readnever", "-ex", "set environment "+preloaded(t, library)[0],
		"-x", "probes.gdb", "--args", python, "probes.py").finish(t)
	_, rest, _ := strings.Cut(output, "object ")
	address, rest, _ := strings.Cut(rest, "\n")
	if !strings.Contains(output, "alloc "+address+" 40 40\n") || !strings.Contains(rest, "free "+address+"\n") {
		t.Errorf("the object's probes are missing from:\n%s", output)
	}
}
