package symbolize_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	buildID  = "0123456789abcdef"
	loadBias = 0x7000_0000
)

// A fixture is a root that holds testdata/calls.cc, compiled, as /app/shop.
type fixture struct {
	*testing.T
	root                 string
	mapping              abi.Mapping
	returnAddress        uint64
	innerLine, outerLine int
}

var compiled sync.Map // from flags to a program's bytes

func newFixture(t *testing.T, flags string) *fixture {
	f := &fixture{T: t, root: t.TempDir()}
	f.mapping = abi.Mapping{Start: loadBias, End: 2 * loadBias, LoadBias: loadBias, Path: "/app/shop", BuildID: buildID}
	f.shell("mkdir app")
	if program, found := compiled.Load(flags); found {
		f.write(program.([]byte))
	} else {
		source, _ := filepath.Abs("testdata/calls.cc")
		f.shell(fmt.Sprintf("g++ -O2 -g -no-pie -rdynamic -Wl,--build-id=0x%s %s '%s' -o app/shop", buildID, flags, source))
		compiled.Store(flags, f.read())
	}
	if _, err := fmt.Sscan(f.shell("app/shop"), &f.returnAddress, &f.innerLine, &f.outerLine); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) shell(script string) string {
	command := exec.Command("sh", "-ec", script)
	command.Dir = f.root
	output, err := command.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (f *fixture) read() []byte {
	program, err := os.ReadFile(f.root + "/app/shop")
	if err != nil {
		f.Fatal(err)
	}
	return program
}

func (f *fixture) write(program []byte) {
	if err := os.WriteFile(f.root+"/app/shop", program, 0o755); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) resolve(options symbolize.Options) (frames []symbolize.Frame, problem error) {
	names := symbolize.New(f.root, options)
	named, _ := symbolize.Namer(names.Name).Stacks([]abi.Mapping{f.mapping}, [][]uint64{{loadBias + f.returnAddress}})
	frames = named[0]
	return frames, names.Problems()[f.mapping.Path]
}

func (f *fixture) expectSource(options symbolize.Options) {
	options.DebugInfo = true
	frames, problem := f.resolve(options)
	var got []string
	for _, frame := range frames {
		got = append(got, fmt.Sprintf("%s %s:%d %t", frame.Function, filepath.Base(frame.File), frame.Line, frame.Inlined))
	}
	want := []string{
		fmt.Sprintf("shop::Cart::Add(int) calls.cc:%d true", f.innerLine),
		fmt.Sprintf("shop::Checkout(long) calls.cc:%d false", f.outerLine),
	}
	if problem != nil || !slices.Equal(got, want) {
		f.Errorf("got %q (%v), want %q", got, problem, want)
	}
}

func (f *fixture) expectUnnamed(wantProblem string) {
	frames, problem := f.resolve(symbolize.Options{DebugInfo: true})
	want := []symbolize.Frame{{Module: "/app/shop", Offset: f.returnAddress - 1, BuildID: f.mapping.BuildID}}
	if !reflect.DeepEqual(frames, want) || !strings.Contains(fmt.Sprint(problem), wantProblem) {
		f.Errorf("got %+v (%v), want %+v (%s)", frames, problem, want, wantProblem)
	}
}

func TestDWARFGivesDemangledInlinedFramesWithTheirLines(t *testing.T) {
	for _, flags := range []string{"", "-gdwarf-4", "-gz"} {
		t.Run(flags, func(t *testing.T) { newFixture(t, flags).expectSource(symbolize.Options{}) })
	}
}

const split = "objcopy --only-keep-debug app/shop shop.debug; strip app/shop; "

func TestASeparateDebugFileIsFound(t *testing.T) {
	const link = split + "objcopy --add-gnu-debuglink=shop.debug app/shop; "
	for name, script := range map[string]string{
		"by build id":         split + "mkdir -p usr/lib/debug/.build-id/01; ln -s /shop.debug usr/lib/debug/.build-id/01/23456789abcdef.debug",
		"beside the program":  link + "mv shop.debug app",
		"in .debug":           link + "mkdir app/.debug; mv shop.debug app/.debug",
		"under usr/lib/debug": link + "mkdir -p usr/lib/debug/app; mv shop.debug usr/lib/debug/app",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "")
			f.shell(script)
			f.expectSource(symbolize.Options{})
		})
	}
}

func TestWithoutABuildIDADebugFileMustMatchItsChecksum(t *testing.T) {
	f := newFixture(t, "")
	f.mapping.BuildID = ""
	f.shell(split + "objcopy --add-gnu-debuglink=shop.debug app/shop; mv shop.debug app")
	f.expectSource(symbolize.Options{})
	f.shell("echo >> app/shop.debug")
	f.expectUnnamed("<nil>")
}

func TestTheSymbolTableAloneNamesTheFunction(t *testing.T) {
	f := newFixture(t, "")
	if frames, _ := f.resolve(symbolize.Options{}); len(frames) != 1 || frames[0].Function != "shop::Checkout(long)" {
		t.Errorf("got %+v", frames)
	}
}

func TestAStrippedFunctionIsNotNamedAfterItsExportedNeighbour(t *testing.T) {
	f := newFixture(t, "")
	var exported uint64
	if _, err := fmt.Sscanf(f.shell("strip app/shop; nm -D app/shop | grep Report"), "%x", &exported); err != nil {
		t.Fatal(err)
	}
	f.expectUnnamed("<nil>")
	f.returnAddress = exported + 2
	if frames, _ := f.resolve(symbolize.Options{}); frames[0].Function != "shop::Report(int, int)" {
		t.Errorf("got %+v", frames)
	}
}

func TestAnUnusableFileLeavesModuleOffsetAndBuildID(t *testing.T) {
	for name, c := range map[string]struct{ script, problem string }{
		"missing":    {"rm app/shop", "no such file"},
		"a FIFO":     {"rm app/shop; mkfifo app/shop", "not a regular file"},
		"huge":       {"truncate -s 9G app/shop", "the limits are"},
		"not ELF":    {"seq 100 > app/shop", "not a usable ELF file"},
		"cut short":  {"truncate -s 2000 app/shop", "not a usable ELF file"},
		"link cycle": {"rm app/shop; ln -s shop app/shop", "too many levels"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "")
			f.shell(c.script)
			f.expectUnnamed(c.problem)
		})
	}
}

func TestNoSymlinkLeadsOutOfTheRoot(t *testing.T) {
	for _, target := range []string{"$PWD/app/shop", "../../app/shop"} {
		f := newFixture(t, "")
		f.shell("mkdir -p jail/app; ln -s \"" + target + "\" jail/app/shop; test -x jail/app/shop")
		f.root += "/jail"
		f.expectUnnamed("")
	}
}

func TestAFileFromAnotherBuildIsNotUsed(t *testing.T) {
	f := newFixture(t, "")
	f.mapping.BuildID = "ffff"
	f.expectUnnamed("has been replaced")
}

func TestADeletedProgramIsReadThroughItsExecutableLink(t *testing.T) {
	f := newFixture(t, "")
	f.shell("mv app/shop exe")
	f.expectSource(symbolize.Options{Executable: f.root + "/exe"})
}

func TestALabelSkipsTheAllocatorAndGoesPastTheFirstFrame(t *testing.T) {
	f := newFixture(t, "")
	mappings := []abi.Mapping{{Start: 0x100, End: 0x200, Path: "/lib/liboakum.so"}, f.mapping}
	stacks := [][]uint64{{0x150, loadBias + f.returnAddress, loadBias + 0x11, 0x21}}
	frames, _ := symbolize.New(f.root, symbolize.Options{}).Name(symbolize.Locate(mappings, stacks))
	got := report.Label(report.NewStack(frames[0]))
	if want := "shop::Checkout < shop+0x10"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALabelStartsAtTheFirstLineThatIsKnown(t *testing.T) {
	frames := []symbolize.Frame{{Function: "strndup"}, {Function: "parse", File: "/src/a.c", Line: 22}, {Function: "main", File: "/src/a.c", Line: 9}}
	if got, want := report.Label(report.NewStack(frames)), "parse (a.c:22) < main"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRandomDamageAlwaysLeavesAFrame(t *testing.T) {
	f := newFixture(t, "")
	intact := f.read()
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		damaged := slices.Clone(intact)
		for range 1 + random.IntN(60) {
			damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
		}
		f.write(damaged)
		if frames, _ := f.resolve(symbolize.Options{DebugInfo: true}); len(frames) == 0 || frames[0].Module != "/app/shop" {
			t.Fatalf("got %+v", frames)
		}
	}
}
