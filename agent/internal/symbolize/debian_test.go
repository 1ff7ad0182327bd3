package symbolize_test

import (
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	supplement = "usr/lib/debug/.dwz/shop.debug"
	// As dh_dwz and dh_strip do. Two programs must share a record for dwz to move it.
	packaged = "mkdir -p usr/lib/debug/.dwz usr/lib/debug/.build-id/01; cp app/shop twin; " +
		"dwz -m " + supplement + " -M /" + supplement + " app/shop twin; rm twin; " +
		"objcopy --compress-debug-sections " + supplement + "; " +
		"objcopy --only-keep-debug --compress-debug-sections app/shop usr/lib/debug/.build-id/01/23456789abcdef.debug; strip app/shop"
)

func TestNamesThatDwzMovedToASharedFileAreFound(t *testing.T) {
	for _, flags := range []string{"", "-gdwarf-4"} {
		t.Run(flags, func(t *testing.T) {
			f := newFixture(t, flags)
			before, _ := f.resolve(symbolize.Options{DebugInfo: true})
			f.shell(packaged)
			f.expectSource(symbolize.Options{})
			if after, _ := f.resolve(symbolize.Options{DebugInfo: true}); after[0] != before[0] {
				t.Errorf("got %+v, want %+v", after[0], before[0])
			}

			f.shell("rm " + supplement)
			frames, problem := f.resolve(symbolize.Options{DebugInfo: true})
			if frames[0].Function != "" || frames[0].Line != f.innerLine || !strings.Contains(fmt.Sprint(problem), "dwz file") {
				t.Errorf("without the shared file: %+v (%v)", frames, problem)
			}
		})
	}
}

func TestASourceThatWasCompiledByARelativePathHasItsWholePath(t *testing.T) {
	f := newFixture(t, "")
	source, _ := filepath.Abs("testdata/calls.cc")
	f.shell("mkdir src; cp '" + source + "' src; g++ -O2 -gdwarf-5 -no-pie -rdynamic -Wl,--build-id=0x" + buildID + " src/calls.cc -o app/shop")
	if frames, _ := f.resolve(symbolize.Options{DebugInfo: true}); frames[0].File != f.root+"/src/calls.cc" {
		t.Errorf("got %+v", frames)
	}
}

func TestTheUsersOwnFilesAreRecognisedByBuildIDAlone(t *testing.T) {
	f := newFixture(t, "")
	f.shell(packaged + "; mkdir own; mv usr/lib/debug/.build-id/01/* own/m; mv " + supplement + " own/n; cp app/shop own/a; cp app/shop own/z; mkfifo own/pipe")
	files := symbolize.DebugFiles{}
	if err := files.AddDirectory(f.root + "/own"); err != nil {
		t.Fatal(err)
	}
	f.root = ""
	f.expectSource(symbolize.Options{DebugFiles: files})
	f.expectUnnamed("no debug file has its build id")
}

func TestTheLinesOfTheSystemsLibcAreThoseThatAddr2lineGives(t *testing.T) {
	found, err := exec.Command("gcc", "-print-file-name=libc.so.6").Output()
	if err != nil {
		t.Fatal(err)
	}
	name := strings.TrimSpace(string(found))
	libc, err := symbolize.OpenELF("/", name)
	if err != nil {
		t.Fatal(err)
	}
	defer libc.Close()
	exported, err := libc.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	var calls []symbolize.Call
	arguments := []string{"-aife", name}
	for random := rand.New(rand.NewPCG(1, 1)); len(calls) < 200; {
		if s := exported[random.IntN(len(exported))]; elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 200 {
			calls = append(calls, symbolize.Call{Module: symbolize.Module{Path: name, BuildID: libc.BuildID()}, Offset: s.Value + random.Uint64N(s.Size)})
			arguments = append(arguments, fmt.Sprintf("%#x", calls[len(calls)-1].Offset))
		}
	}
	output, err := exec.Command("addr2line", arguments...).Output()
	if err != nil {
		t.Fatal(err)
	}
	wants, inlined := strings.Split("\n"+string(output), "\n0x")[1:], 0
	for i, frames := range symbolize.New("/", symbolize.Options{DebugInfo: true}).Calls(calls) {
		want := strings.Split(strings.TrimSpace(wants[i]), "\n")[1:]
		if len(want) != 2*len(frames) {
			t.Fatalf("is libc6-dbg installed? Got %+v, want %q", frames, want)
		}
		for j, frame := range frames {
			// addr2line prefers a function's assembler name, such as __GI_malloc. For the innermost
			// frame, binutils 2.40 can give the unit's file in place of one that it includes.
			place, _, _ := strings.Cut(want[2*j+1], " ")
			if frame.Function == "" || frame.File == "" || !strings.HasSuffix(place, fmt.Sprintf(":%d", frame.Line)) ||
				j > 0 && path.Base(place) != fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line) ||
				frame.Inlined && !strings.HasSuffix(want[2*j], strings.TrimLeft(frame.Function, "_")) {
				t.Errorf("got %+v, want %q", frames, want)
			}
		}
		inlined += len(frames) - 1
	}
	if inlined < 20 {
		t.Errorf("only %d inlined frames were compared", inlined)
	}
}
