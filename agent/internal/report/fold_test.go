package report_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// framesOf reads frames of the form "function|file:line|module".
func framesOf(specs ...string) (frames []symbolize.Frame) {
	for _, spec := range specs {
		parts := append(strings.Split(spec, "|"), "", "")
		frame := symbolize.Frame{Function: parts[0], Module: parts[2], Offset: 0x10}
		if at := strings.LastIndex(parts[1], ":"); at >= 0 {
			frame.File = parts[1][:at]
			frame.Line, _ = strconv.Atoi(parts[1][at+1:])
		}
		frames = append(frames, frame)
	}
	return frames
}

const sitePackages = "/venv/lib/python3.12/site-packages/"

var foldings = []struct {
	label, call string
	stack       []string
}{
	{"shop::remember (a.cc:19) < main", "std::vector::push_back  stl_vector.h:9", []string{
		"std::allocator<Row>::allocate(unsigned long)|/usr/include/c++/12/bits/new_allocator.h:1|/app",
		"void std::vector<Row, std::allocator<Row> >::push_back(Row&&)|/usr/include/c++/12/bits/stl_vector.h:9|/app",
		"shop::remember(long)|/src/a.cc:19|/app", "main|/src/a.cc:30|/app", "__libc_start_main||/lib/libc.so.6", "_start||/app",
	}},
	{"allocate_session (s.c:4)", "xstrdup  util.c:2", []string{"__strdup|./string/strdup.c:42|/lib/libc.so.6", "xstrdup|util.c:2|/app", "allocate_session|s.c:4|/app"}},
	{"load (s.c:4)", "xmlReadMemory  libxml2.so.2+0x10", []string{"||/usr/lib/libxml2.so.2", "xmlReadMemory||/usr/lib/libxml2.so.2", "load|s.c:4|/app"}},
	{"app::keep (main.rs:7)", "alloc::vec::Vec::push  mod.rs:1", []string{"alloc::vec::Vec<T,A>::push|/rustc/1/library/alloc/src/vec/mod.rs:1|/app", "app::keep|src/main.rs:7|/app"}},
	{"dictAdd < setKey", "zmalloc  redis-server+0x10", []string{"zmalloc||/usr/bin/redis-server", "dictAdd||/usr/bin/redis-server", "setKey||/usr/bin/redis-server"}},
	{"render (service.py:12) < <module>", "ujson.so+0x10", []string{
		"PyObject_Malloc|../Objects/obmalloc.c:5|/opt/py/bin/python3.12", "||" + sitePackages + "ujson.so", "cfunction_call||/opt/py/lib/libpython3.12.so.1.0",
		"render|/app/service.py:12", "dispatch|" + sitePackages + "flask/app.py:1", "<module>|/app/service.py:40", "<module>|/venv/bin/gunicorn:8",
	}},
	{"parse (server:3)", "loads  __init__.py:346", []string{"loads|/usr/lib/python3.11/json/__init__.py:346", "parse|/app/server:3", "run|" + sitePackages + "x.py:1"}},
	{"keep (views.py:3)", "", []string{"PyList_Append||/usr/bin/python3.11", "keep|" + sitePackages + "shop/views.py:3", "run|/usr/lib/python3.11/threading.py:1"}},
	{"block in handle (job.rb:4)", "generate  json.rb:1", []string{"ruby_xmalloc||/usr/lib/libruby-3.1.so.3.1", "generate|/var/lib/gems/3.1.0/gems/json/json.rb:1", "block in handle|job.rb:4"}},
	{"handle (server.js:8)", "set  index.js:2", []string{"alloc|node:buffer:1", "set|/app/node_modules/lru/index.js:2", "handle|/app/server.js:8", "emit|node:events:5"}},
	{"shop/cache.(*Store).Put (store.go:9) < main.main", "github.com/x/lru.Add  lru.go:3", []string{
		"runtime.mallocgc|runtime/malloc.go:1", "container/list.(*List).PushFront|container/list/list.go:1", "github.com/x/lru.Add|github.com/x/lru@v1.0.0/lru.go:3",
		"shop/cache.(*Store).Put|shop/cache/store.go:9", "net/http.(*conn).serve|/usr/local/go/src/net/http/server.go:2", "main.main|shop/main.go:3",
	}},
	{"com.shop.Cart.add (Cart.java:10)", "java.nio.ByteBuffer.allocateDirect  ByteBuffer.java:1", []string{
		"os::malloc(unsigned long)||/usr/lib/jvm/17/lib/server/libjvm.so", "java.nio.ByteBuffer.allocateDirect|ByteBuffer.java:1",
		"com.shop.Cart.add|Cart.java:10", "org.springframework.web.Servlet.run|Servlet.java:1",
	}},
}

func TestAStackIsLedByTheUsersOwnFrameAndItsCallIntoALibrary(t *testing.T) {
	for _, c := range foldings {
		stack := report.NewStack(framesOf(c.stack...))
		lines, call := report.Lines(stack, 1), ""
		if len(lines) > 1 {
			call = strings.TrimPrefix(lines[1], "  calls ")
		}
		if got := report.Label(stack); got != c.label || call != c.call {
			t.Errorf("got %q calling %q, want %q calling %q", got, call, c.label, c.call)
		}
	}
}

func TestCuttingAnyStackKeepsItsOwnFrame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		var specs []string
		for range 1 + random.IntN(20) {
			from := foldings[random.IntN(len(foldings))].stack
			specs = append(specs, from[random.IntN(len(from))])
		}
		stack := report.NewStack(framesOf(specs...))
		own := report.OwnFrames(stack, 3)
		if report.Label(own) != report.Label(stack) || report.OwnFrames(report.Shorten(stack, 4), 1)[0] != own[0] {
			t.Fatalf("%q", specs)
		}
	}
}

// leaksAt reports on a process that leaks at each of these stacks, the first fastest.
func leaksAt(stacks ...[]string) *agentv1.Report {
	rates := map[uint64]float64{}
	for i := range stacks {
		rates[uint64(i)] = float64(1000 - i)
	}
	return build(report.Brief, namesOf(stacks), worker(1<<32, rates))
}

func namesOf(stacks [][]string) symbolize.Namer {
	return func(calls [][]symbolize.Call) (frames [][]symbolize.Frame, _ map[string]error) {
		for _, stack := range calls {
			frames = append(frames, framesOf(stacks[stack[0].Offset]...))
		}
		return frames, nil
	}
}

func TestOneLineOfTheUsersIsOneLeak(t *testing.T) {
	got := leaksAt(
		[]string{"other|a.c:30|/app"},
		[]string{"xmalloc|a.c:1|/app", "keep|a.c:9|/app", "serve|a.c:20|/app", "get|a.c:21|/app", "main|a.c:40|/app"},
		[]string{"xstrdup|a.c:2|/app", "keep|a.c:9|/app", "serve|a.c:20|/app", "put|a.c:22|/app", "main|a.c:40|/app"},
	)
	first := got.Leaks.Sites[0]
	if !slices.Equal(labels(got), []string{"keep (a.c:9) < serve", "other (a.c:30)"}) || got.Summary.Leaks.Sites != 2 ||
		first.GrowthBytesPerSecond != (999+998)*1024 || len(first.Callers) != 2 || first.Callers[1].Function != "put" {
		t.Errorf("got %q from %v", labels(got), got.Leaks)
	}
}

func TestALeakedTreeIsOneLeak(t *testing.T) {
	got := leaksAt(
		[]string{"parse|a.c:5|/app", "parse|a.c:9|/app", "parse|a.c:9|/app"},
		[]string{"__strdup||/lib/libc.so.6", "parse|a.c:6|/app", "parse|a.c:9|/app", "main|a.c:20|/app"},
		[]string{"parse|a.c:7|/app", "main|a.c:20|/app"},
	)
	if len(got.Leaks.Sites) != 1 || !strings.HasPrefix(got.Summary.Leaks.WorstSite, "parse (a.c:5)") {
		t.Errorf("got %q", labels(got))
	}
}

func TestTheDefaultReportFitsAScreenAndSaysHowToGetNames(t *testing.T) {
	var stacks [][]string
	for i := range 20 {
		stacks = append(stacks, slices.Concat([]string{"||/usr/lib/libz.so.1", "f" + strconv.Itoa(i) + "||/app"}, slices.Repeat([]string{"g||/app"}, 30)))
	}
	for sites, most := range map[int]int{1: 14, 20: 24} {
		leaks := leaksAt(stacks[:sites]...).Leaks
		leaks.Memory, leaks.Forecast = &agentv1.Memory{TotalBytes: 9, InUseBytes: 9}, &agentv1.Forecast{GrowthBytesPerSecond: 1, ExhaustionWithoutOakumSeconds: new(9.0)}
		brief, _ := render(t, text.Leaks{Leaks: leaks})
		all, _ := render(t, text.Leaks{Leaks: leaks, All: true})
		if strings.Count(brief, "\n") > most || !strings.Contains(brief, "app has no source lines") || strings.Count(all, "    g  ") != 30*len(leaks.Sites) {
			t.Errorf("got\n%s\nand with all\n%s", brief, all)
		}
	}
}

func TestLostObjectsComeFirstWithWhatGrowsBesideThemInTheirLibrary(t *testing.T) {
	stacks := [][]string{
		{"Put||/usr/lib/libdb.so", "store|a.c:1|/app"}, {"NewIterator||/usr/lib/libdb.so", "find|a.c:2|/app"}, {"log|a.c:3|/app"},
	}
	snapshot := worker(1<<32, map[uint64]float64{0: 1000, 1: 2, 2: 500}).Snapshot
	snapshot.Totals.ProvedUptimeMs, snapshot.Sites[1].UnreachableBytes, snapshot.Sites[1].RisingSecondsTotal = 60000, 40<<10, 9
	got := build(report.Full, namesOf(stacks), report.NewProcess("", 0, snapshot))
	if sites := got.Leaks.Sites; len(sites) != 3 || got.Summary.Leaks.WorstSite != "find (a.c:2)" || sites[0].PinnedBytes != sites[1].LiveBytes || sites[1].PinnedBytes != 0 {
		t.Errorf("got %v", got.Leaks)
	}
}

func TestManyStacksThatShareOnlyAWrapperBlameNoLine(t *testing.T) {
	snapshot := worker(1<<32, map[uint64]float64{0: 1000}).Snapshot
	snapshot.Sites[0].Flags = abi.SiteRemainder
	for frame, sites := range map[string]int{"xmalloc|a.c:1|/app": 0, "keep|a.c:9|/app": 1} {
		got := build(report.Full, namesOf([][]string{{frame}}), report.NewProcess("", 0, snapshot))
		if totals := got.Summary.Leaks; len(got.Leaks.Sites) != sites || int(totals.Sites) != sites || (totals.LiveBytes > 0) != (sites > 0) {
			t.Errorf("%s: got %v", frame, got.Summary)
		}
	}
}
