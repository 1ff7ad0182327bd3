package isolated_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

func TestKnownNeverWaitsAndItsNamesOutliveTheFiles(t *testing.T) {
	p := newPod(t)
	namer := p.namer(isolated.Config{})
	c := p.attach(namer)
	if frames, complete := c.Known(symbolize.Locate(p.mappings, p.stacks)); complete || labelOf(frames[0]) != p.unnamed() {
		t.Fatalf("got %+v, %t", frames, complete)
	}
	go namer.Run(t.Context())
	p.awaitKnown(c)
	p.shell("rm -r root proc")
	p.expect(c, p.label, "<nil>")
}

func TestCallsFirstSeenAfterTheContainerDiedAreNamedUntilItIsClosed(t *testing.T) {
	p := newPod(t)
	c := p.attach(p.namer(isolated.Config{}))
	p.shell("rm -r proc; mv root gone")
	p.expect(c, p.label, "<nil>")

	c.Close()
	p.expect(c, p.unnamed(), "cannot see")
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, p.directory) {
			t.Errorf("%s is still open", target)
		}
	}
}

func TestAPidThatHasPassedToAnotherContainerIsRefused(t *testing.T) {
	c := newPod(t).namer(isolated.Config{}).NewContainer()
	if err := c.Attach("bank", []int{7}); !strings.Contains(fmt.Sprint(err), "not in the container") || c.Attached() {
		t.Errorf("got %v", err)
	}
}

func TestAPodThatFakesABuildIDNeitherReadsNorPlantsNames(t *testing.T) {
	p := newPod(t)
	p.shell(`cp -r root blank; strip blank/app/shop; cp -r root forged; LC_ALL=C sed -i 's/8Checkout/8Cheating/g; s/4Cart3Add/4Fake3Add/g' forged/app/shop`)
	namer := p.namer(isolated.Config{})
	for _, c := range []struct{ root, label string }{
		{"forged", strings.NewReplacer("Cart", "Fake", "Checkout", "Cheating").Replace(p.label)}, {"root", p.label}, {"blank", p.unnamed()},
	} {
		p.shell("ln -sfn ../../" + c.root + " proc/7/root")
		p.expect(p.attach(namer), c.label, "<nil>")
	}
}

func TestASidecarGivesModuleOffsetAndBuildIDOrWhatDebuginfodKnows(t *testing.T) {
	p := newPod(t)
	c := p.namer(isolated.Config{}).NewContainer()
	p.expect(c, p.unnamed(), "cannot see")
	if _, complete := c.Known(symbolize.Locate(p.mappings, p.stacks)); !complete {
		t.Error("it waits for names that cannot come")
	}
	d := debuginfod(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(program) })
	p.expect(p.namer(isolated.Config{Debuginfod: d}).NewContainer(), p.label, "<nil>")
}

func TestDebuginfodIsAskedOnlyForAStrippedModule(t *testing.T) {
	p := newPod(t)
	requests := make(chan string, 10)
	namer := p.namer(isolated.Config{Debuginfod: debuginfod(t, time.Minute, func(w http.ResponseWriter, r *http.Request) {
		requests <- r.URL.Path
		_, _ = w.Write(program)
	})})
	p.expect(p.attach(namer), p.label, "<nil>")
	before := len(requests)
	p.shell("strip root/app/shop")
	p.expect(p.attach(namer), p.label, "<nil>")
	if before != 0 || len(requests) != 1 || <-requests != "/buildid/"+buildID+"/debuginfo" {
		t.Errorf("there were %d requests before stripping, and %d more", before, len(requests))
	}
}

// Each unit starts at another entry of one table of abbreviations, so debug/dwarf would take 1 GB for 100 kB.
func TestDWARFThatExhaustsMemoryCostsOnlyItsOwnLines(t *testing.T) {
	p := newPod(t)
	var abbreviations, units []byte
	for i := range uint64(5000) {
		units = append(units, 8, 0, 0, 0, 4, 0) // its length, and DWARF 4
		units = binary.LittleEndian.AppendUint32(units, uint32(len(abbreviations)))
		units = append(units, 8, 0) // the size of an address, and no entry
		abbreviations = binary.AppendUvarint(abbreviations, i+1)
		abbreviations = append(abbreviations, 0x11, 0, 0, 0) // a compile unit with nothing in it
	}
	p.write("abbreviations", append(abbreviations, 0))
	p.write("units", units)
	p.shell("cp root/app/shop root/app/whole; objcopy --update-section .debug_abbrev=abbreviations --update-section .debug_info=units root/app/shop")
	p.mappings = append(p.mappings, abi.Mapping{Start: 2 * loadBias, End: 3 * loadBias, LoadBias: 2 * loadBias, Path: "/app/whole"})
	p.stacks = append(p.stacks, []uint64{p.stacks[0][0] + loadBias})

	c := p.attach(p.namer(isolated.Config{StepTime: 5 * time.Minute}))
	p.expect(c, "shop::Checkout", "more memory")
	if frames, _ := c.Known(symbolize.Locate(p.mappings, p.stacks)); labelOf(frames[1]) != p.label {
		t.Errorf("the next module has %+v", frames[1])
	}
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage); err != nil || usage.Maxrss > 176<<10 {
		t.Errorf("a child had %d KiB: %v", usage.Maxrss, err)
	}
	t.Logf("the largest child had %d KiB", usage.Maxrss)
}

func TestAChildThatDiesOrHangsIsReportedAndReaped(t *testing.T) {
	p := newPod(t)
	for _, c := range []struct {
		signal  syscall.Signal
		time    time.Duration
		problem string
	}{{syscall.SIGKILL, time.Minute, "failed"}, {syscall.SIGSTOP, 2 * time.Second, "too long"}} {
		d := debuginfod(t, c.time, func(_ http.ResponseWriter, r *http.Request) {
			for _, pid := range children() {
				_ = syscall.Kill(pid, c.signal)
			}
			<-r.Context().Done()
		})
		p.expect(p.namer(isolated.Config{Debuginfod: d, StepTime: time.Nanosecond}).NewContainer(), p.unnamed(), c.problem)
		if left := children(); len(left) > 0 {
			t.Errorf("after %v, %v are left", c.signal, left)
		}
	}
}

func TestASlowServerIsLeftAloneAndLocalNamesStillCome(t *testing.T) {
	p := newPod(t)
	p.shell("strip -g root/app/shop")
	namer := p.namer(isolated.Config{Debuginfod: debuginfod(t, 50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })})
	p.expect(p.attach(namer), "shop::Checkout", "DEBUGINFOD_MAXTIME")
	p.expect(p.attach(namer), "shop::Checkout", "not asked")
}

func TestACallerWithNoTimeSpoilsNothingForTheNext(t *testing.T) {
	p := newPod(t)
	c := p.attach(p.namer(isolated.Config{}))
	for _, allowed := range []time.Duration{0, time.Millisecond, 3 * time.Millisecond, 6 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), allowed)
		frames, problems := c.Awaited(ctx).Stacks(p.mappings, p.stacks)
		cancel()
		if labelOf(frames[0]) != p.label && !strings.Contains(fmt.Sprint(problems), "no time") {
			t.Errorf("in %s: %+v, %v", allowed, frames, problems)
		}
	}
	p.expect(c, p.label, "<nil>")
}

func TestAFloodOfCallsStaysWithinTheCacheAndEvictsNoTopSite(t *testing.T) {
	const limit = 64 << 10
	p := newPod(t)
	namer := p.namer(isolated.Config{CacheBytes: limit})
	go namer.Run(t.Context())
	quiet, busy := p.attach(namer), p.attach(namer)
	p.expect(quiet, p.label, "<nil>")
	p.awaitKnown(busy)
	flood := slices.Clone(p.stacks)
	for i := range uint64(abi.MaxSites * abi.MaxFrames) {
		flood = append(flood, []uint64{loadBias + 1 + i})
	}
	if frames, problems := busy.Awaited(t.Context()).Stacks(p.mappings, flood); len(frames) != len(flood) || len(problems) > 0 {
		t.Fatalf("got %d stacks: %v", len(frames), problems)
	}
	p.shell("rm -r root")
	p.expect(quiet, p.label, "<nil>")
	p.expect(busy, p.label, "<nil>")

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(namer)
	families, err := registry.Gather()
	if size := families[0].GetMetric()[0].GetGauge().GetValue(); err != nil || size <= 0 || size > limit {
		t.Errorf("%s is %g: %v", families[0].GetName(), size, err)
	}
}
