//go:build managed

package managed

import (
	"fmt"
	"io"
	"math"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

// A Go service is asked sooner, since the command then watches it for up to a minute.
// ZGC shows that a heap grows only at its first collections, which come at each tenth of the limit.
func (s service) waitToAsk() {
	if s.name == "java-Z" {
		time.Sleep(50 * time.Second)
	}
	time.Sleep(map[bool]time.Duration{true: 15 * time.Second, false: 50 * time.Second}[s.isGo])
}

func eachLeak(t *testing.T, test func(t *testing.T, s service, leak string)) {
	t.Parallel()
	for _, s := range services() {
		for _, leak := range s.leaks {
			t.Run(s.name+"/"+leak, func(t *testing.T) {
				t.Parallel()
				test(t, s, leak)
			})
		}
	}
}

func checkFirstSite(t *testing.T, s service, r *running, leak string) leaks {
	s.waitToAsk()
	found := r.leaks()
	text := ""
	if !s.isGo {
		text, _, _ = r.oakum("leaks")
	}
	want := r.trueRate()
	if len(found.Sites) == 0 || found.Verdict != "leaking" {
		t.Fatalf("got %+v", found)
	}
	first, got, place := found.Sites[0], found.Sites[0].Rate, ""
	if leak == "goroutines" {
		got *= first.Objects / first.Bytes
	}
	for _, frame := range first.Stack {
		if place == "" && path.Base(frame.File) == path.Base(s.source) {
			place = fmt.Sprint(path.Base(frame.File), ":", frame.Line)
		}
	}
	t.Logf("%s grows at %.0f%% of the true rate, first of %d sites", place, 100*got/want, len(found.Sites))
	if place != fmt.Sprint(path.Base(s.source), ":", s.lineOf(t, leak)) || math.Abs(got-want) > want/4 {
		t.Errorf("the true rate is %.0f; got %+v", want, found)
	}
	if _, site, _ := strings.Cut(text, "#1"); !s.isGo && !strings.HasSuffix(strings.Split(site+"\n", "\n")[1], place) {
		t.Errorf("got %s", text)
	}
	return found
}

func TestTheLeakingLineIsFirstWithItsRate(t *testing.T) {
	eachLeak(t, func(t *testing.T, s service, leak string) { checkFirstSite(t, s, s.start(t, true, leak, "leak"), leak) })
}

func TestAHealthyTwinListsNothing(t *testing.T) {
	eachLeak(t, func(t *testing.T, s service, leak string) {
		r := s.start(t, true, leak, "healthy")
		s.waitToAsk()
		if found := r.leaks(); len(found.Sites) > 0 {
			t.Errorf("got %+v", found)
		}
		r.trueRate()
	})
}

func TestGoWithNoProfilerIsGrowingAndGetsTheImport(t *testing.T) {
	t.Parallel()
	s := goService("shop-unprofiled")
	r := s.start(t, false, "cache", "leak")
	s.waitToAsk()
	if found := r.leaks(); found.Verdict != "growing" || len(found.Sites) > 0 || !strings.Contains(found.notes, `import _ "net/http/pprof"`) {
		t.Errorf("got %+v", found)
	}
}

func TestGoWithNoProfilerStillShowsItsGoroutines(t *testing.T) {
	t.Parallel()
	s := goService("shop-unprofiled")
	checkFirstSite(t, s, s.start(t, false, "goroutines", "leak"), "goroutines")
}

func TestAGoProfileNeedsNoWait(t *testing.T) {
	t.Parallel()
	s := goService("shop")
	r := s.start(t, false, "cache", "leak")
	s.waitToAsk()
	file, notes, err := r.oakum("profile", "-o", "-")
	if err != nil {
		t.Fatal(err, notes)
	}
	var atLine, all int64
	for _, sample := range must(profile.ParseData([]byte(file)))(t).Sample {
		all += sample.Value[3]
		for _, location := range sample.Location {
			if line := location.Line[0]; line.Function.Name == "main.remember" && int(line.Line) == s.lineOf(t, "cache") {
				atLine += sample.Value[3]
			}
		}
	}
	if atLine < 10<<20 || atLine < all/2 {
		t.Errorf("the line has %d of %d bytes", atLine, all)
	}
}

// In the eager library the samplers start at once and are a hundred times denser, and sites are routed and spilled.
func TestStressAgreesWithThePlainRun(t *testing.T) {
	t.Parallel()
	for _, s := range services()[1:] {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			outcome := func(r *running) string {
				output := must(io.ReadAll(r.output))(t)
				return fmt.Sprint(string(output), r.Wait(), r.errors.String())
			}
			want := outcome(launch(t, "", s.stress...))
			r := launch(t, "build/eager/liboakum.so", s.stress...)
			// A run in which nothing was read would show nothing.
			seen := map[string]bool{}
			ended := make(chan string)
			go func() { ended <- outcome(r) }()
			for {
				select {
				case got := <-ended:
					if got != want || strings.Count(got, "\n") < 16 || !seen["heap"] || !seen["malloc"] {
						t.Errorf("with lines for %v, got\n%s\nand not\n%s", seen, got, want)
					}
					return
				case <-time.After(time.Second):
					noteLines(r, seen)
				}
			}
		})
	}
}
