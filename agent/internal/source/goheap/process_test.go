package goheap

import (
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

var toolchains = flag.String("toolchains", "", "also test these Go releases, and arm64 under qemu-user")

const mib = 1 << 20

func near[T uint64 | float64](got T, want, share float64) bool {
	return math.Abs(float64(got)-want) <= share*want
}

func variants() []variant {
	all := []variant{{flags: "-ldflags=-s"}, {flags: "-buildmode=pie -ldflags=-s"}}
	if *toolchains != "" {
		all = append(all, variant{flags: "-trimpath"}, variant{flags: "-gcflags=all=-N"}, variant{cgo: true})
	}
	for toolchain := range strings.FieldsSeq(*toolchains) {
		all = append(all, variant{toolchain: toolchain, flags: "-ldflags=-s"}, variant{toolchain: toolchain, cgo: true, flags: "-buildmode=pie -ldflags=-s"})
	}
	return all
}

func checkLines(t *testing.T, s *subject) {
	s.do("keep", "keep", "keep", "keep", "collect", "block")
	s.read()
	snapshot := s.read()
	site, frames := siteAt(t, snapshot, "HEAP")
	want := []string{fmt.Sprint("main.body:", markedLine(t, "HEAP")), fmt.Sprint("main.main:", markedLine(t, "CALLER"))}
	if !slices.Equal(frames[len(frames)-2:], want) || !strings.HasPrefix(frames[len(frames)-3], "bytes.Repeat:") ||
		!near(site.LiveBytes, 4*mib, 0.15) || !near(site.LiveObjects, 1024, 0.15) {
		t.Errorf("got %d bytes in %d objects at %q", site.LiveBytes, site.LiveObjects, frames)
	}
	site, frames = siteAt(t, snapshot, "WAIT")
	started := markedLine(t, "START")
	want = []string{fmt.Sprint("main.await:", markedLine(t, "WAIT")), fmt.Sprint("main.main.func1:", started), fmt.Sprint("created by main.main:", started)}
	if !slices.Equal(frames, want) || !near(site.LiveObjects, 5000, 0.01) || site.Flags&abi.SiteGoroutines == 0 || site.LiveBytes < 4900*2048 {
		t.Errorf("got %d goroutines with %d bytes at %q", site.LiveObjects, site.LiveBytes, frames)
	}
}

func TestEveryKindOfBuildGivesItsLines(t *testing.T) {
	for _, v := range variants() {
		t.Run(v.String(), func(t *testing.T) { checkLines(t, start(t, 4096, v.build(t)).open("/proc")) })
	}
}

// qemu-user keeps the guest's addresses, so only the program and its entry point need standing in for.
func TestAnArm64ProgramGivesItsLines(t *testing.T) {
	if *toolchains == "" || runtime.GOARCH == "arm64" {
		t.Skip("it needs qemu-user on another kind of machine; 'make soak' runs it")
	}
	for toolchain := range strings.FieldsSeq(*toolchains) {
		path, proc := variant{toolchain: toolchain, arch: "arm64", flags: "-ldflags=-s"}.build(t), t.TempDir()
		s := start(t, 4096, "qemu-aarch64", path)
		own, real := filepath.Join(proc, fmt.Sprint(s.pid)), fmt.Sprint("/proc/", s.pid)
		auxv := must(binary.Append(nil, binary.LittleEndian, []uint64{9, must(elf.Open(path))(t).Entry}))(t)
		if err := errors.Join(os.Mkdir(own, 0o700), os.Symlink(path, own+"/exe"), os.WriteFile(own+"/auxv", auxv, 0o600),
			os.Symlink(real+"/mem", own+"/mem"), os.Symlink(real+"/status", own+"/status")); err != nil {
			t.Fatal(err)
		}
		checkLines(t, s.open(proc))
	}
}

func TestAddressesAndOffsetsAreThoseOfTheDebugInformation(t *testing.T) {
	for _, toolchain := range append(strings.Fields(*toolchains), "") {
		path := variant{toolchain: toolchain}.build(t)
		s := start(t, 4096, path).open("/proc")
		s.read()
		file, found := must(elf.Open(path))(t), s.reader.heap
		want := map[string]uint64{
			"mbuckets": found.buckets, "mProfCycle": found.cycle, "MemProfileRate": found.sampleRate, "gcController": found.controller,
			"allglen": found.goroutineCount, "allgptr": found.goroutines,
			"g.sched": goroutinePC - 8, "gobuf.pc": 8, "gobuf.bp": found.layout.framePointer - (goroutinePC - 8),
			"g.atomicstatus": found.layout.status, "g.gopc": found.layout.createdAt, "gcControllerState.heapLive": controllerHeapLive,
			"bucket.allnext": bucketNext, "bucket.size": bucketSize, "bucket.nstk": bucketDepth, "memRecord.future": countsBytes,
			"moduledata.text": moduleText, "moduledata.gofunc": moduleFuncData, "moduledata.ftab": moduleIndex,
		}
		got := map[string]uint64{}
		for _, symbol := range must(file.Symbols())(t) {
			got[symbol.Name] = symbol.Value
		}
		types := must(file.DWARF())(t)
		for entries := types.Reader(); ; {
			entry := must(entries.Next())(t)
			if entry == nil {
				break
			}
			if name, _ := entry.Val(dwarf.AttrName).(string); entry.Tag == dwarf.TagStructType && strings.HasPrefix(name, "runtime.") {
				for _, field := range must(types.Type(entry.Offset))(t).(*dwarf.StructType).Field {
					got[name+"."+field.Name] = uint64(field.ByteOffset)
				}
			}
		}
		for name, value := range want {
			if got["runtime."+name] != value {
				t.Errorf("%s: %s is %#x, not %#x", toolchain, name, got["runtime."+name], value)
			}
		}
	}
}

// The heap doubles from one collection to the next, so most readings come between two.
func TestALeakHasItsRateBetweenCollections(t *testing.T) {
	s := start(t, 4096, variant{}.build(t)).open("/proc")
	for second := range 40 {
		s.do("keep")
		leaks := analyze.Leaks(s.read())
		if second >= 15 && (len(leaks) == 0 || !near(leaks[0].GrowthBytesPerSecond, mib, 0.15)) {
			t.Fatalf("after %d s: got %+v", second, leaks)
		}
	}
}

func TestAProgramWithNoProfilerSaysSoAndShowsItsGoroutines(t *testing.T) {
	s := start(t, 4096, variant{flags: "-tags=noprofiler"}.build(t)).open("/proc")
	s.do("keep", "keep", "collect", "block")
	snapshot := s.read()
	if site, _ := siteAt(t, snapshot, "WAIT"); snapshot.Runtime.State != abi.RuntimeStateNoProfiler || snapshot.Totals.LiveBytes < site.LiveBytes+2*mib {
		t.Errorf("got %+v with %d bytes", snapshot.Runtime, snapshot.Totals.LiveBytes)
	}
}

func TestAnUnknownReleaseIsNotRead(t *testing.T) {
	s := start(t, 4096, variant{flags: "-ldflags=-X=runtime.buildVersion=go1.99.0"}.build(t)).open("/proc")
	got := s.read()
	if got.Runtime.State != abi.RuntimeStateUnknownVersion || got.Runtime.MinorVersion != 99 || len(got.Sites) > 0 || got.Totals.FootprintBytes == 0 {
		t.Errorf("got %+v with %d sites", got.Runtime, len(got.Sites))
	}
}

func TestOtherProgramsAndEndedOnesAreToldApart(t *testing.T) {
	other := exec.Command("sleep", "60")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	if _, err := open("/proc", other.Process.Pid, Detail{}); !errors.Is(err, errNotGo) {
		t.Errorf("got %v for sleep", err)
	}
	s := start(t, 4096, variant{}.build(t)).open("/proc")
	s.read()
	if _, err := s.reader.memory.WriteAt([]byte{0}, int64(s.reader.heap.cycle)); err == nil {
		t.Error("its memory is open for writing")
	}
	_, _ = s.input.Close(), s.wait()
	if _, err := s.reader.read(s.now); !errors.Is(err, errEnded) {
		t.Errorf("got %v after its end", err)
	}
}

func TestReadingWithoutPauseChangesNothingAndInventsNothing(t *testing.T) {
	const denser = 512 << 10 / 100
	path := variant{}.build(t)
	plain, s := start(t, 512<<10, path).do("churn"), start(t, denser, path).open("/proc")
	answer := make(chan string)
	go func() { answer <- s.do("churn") }()
	for readings := 0; ; readings++ {
		select {
		case got := <-answer:
			if got != plain || readings < 10 {
				t.Errorf("got %q after %d readings, and %q with none", got, readings, plain)
			}
			return
		default:
			if got := s.read(); got.Runtime.State != abi.RuntimeStateReading || got.Totals.LiveBytes > 64*mib {
				t.Fatalf("got %v with %d bytes", got.Runtime.State, got.Totals.LiveBytes)
			}
		}
	}
}
