package statsdir_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

func newDir(t *testing.T) (*statsdir.Dir, string) {
	t.Helper()
	volume := t.TempDir()
	must(t, os.Mkdir(filepath.Join(volume, "app"), 0o750))
	dir, err := statsdir.Open(volume, "app")
	must(t, err)
	t.Cleanup(dir.Close)
	return dir, filepath.Join(volume, "app")
}

func visit(dir *statsdir.Dir) (map[string]statsdir.Segment, error) {
	segments := map[string]statsdir.Segment{}
	err := dir.VisitLive(new(statsdir.Budget), func(segment statsdir.Segment) { segments[segment.Name] = segment })
	return segments, err
}

// watchUse returns a function that says whether the kernel has since seen path read or written.
func watchUse(t *testing.T, path string) func() bool {
	t.Helper()
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(events) })
	_, err = unix.InotifyAddWatch(events, path, unix.IN_ACCESS|unix.IN_MODIFY|unix.IN_CLOSE_WRITE)
	must(t, err)
	return func() bool {
		n, _ := unix.Read(events, make([]byte, 4096))
		return n > 0
	}
}

// Each trap puts something at path that is not a plain file of the container's own.
var traps = map[string]func(t *testing.T, outside, path string) error{
	"symlink":   func(_ *testing.T, outside, path string) error { return os.Symlink(outside, path) },
	"hard link": func(_ *testing.T, outside, path string) error { return os.Link(outside, path) },
	"FIFO":      func(_ *testing.T, _, path string) error { return unix.Mkfifo(path, 0o600) },
	"socket":    func(_ *testing.T, _, path string) error { return unix.Mknod(path, unix.S_IFSOCK|0o600, 0) },
	"directory": func(_ *testing.T, _, path string) error { return os.Mkdir(path, 0o750) },
	"symlink loop": func(_ *testing.T, _, path string) error {
		return os.Symlink(filepath.Base(path), path)
	},
	"device": func(t *testing.T, _, path string) error {
		// Device 0:0 has no driver, and is the one that any user may make.
		err := unix.Mknod(path, unix.S_IFCHR|0o600, 0)
		if errors.Is(err, unix.EPERM) {
			t.Skip("this file system lets no device be made")
		}
		return err
	},
}

func TestOnlySegmentsOfLiveProcessesAreRead(t *testing.T) {
	dir, path := newDir(t)
	nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), nodetest.Segment(100))
	nodetest.Write(t, filepath.Join(path, "2-1.oakum"), nodetest.Segment(200))
	nodetest.Hold(t, filepath.Join(path, "3-1.oakum"), nil)
	nodetest.Hold(t, filepath.Join(path, "notes.txt"), nodetest.Segment(400))
	segments, err := visit(dir)
	must(t, err)
	if len(segments) != 1 || segments["1-1.oakum"].Snapshot.Totals.LiveBytes != 100 {
		t.Fatalf("got %+v", segments)
	}
}

func TestWhatIsNotAPlainFileIsRefusedAndItsNeighbourIsRead(t *testing.T) {
	for name, trap := range traps {
		t.Run(name, func(t *testing.T) {
			dir, path := newDir(t)
			outside := filepath.Join(t.TempDir(), "other-pod.oakum")
			nodetest.Hold(t, outside, nodetest.Segment(999))
			nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), nodetest.Segment(100))
			must(t, trap(t, outside, filepath.Join(path, "2-1.oakum")))
			must(t, trap(t, outside, filepath.Join(path, abi.LoadedMarkerName)))
			touched := watchUse(t, outside)

			segments, err := visit(dir)
			must(t, err)
			if trapped := segments["2-1.oakum"]; !errors.Is(trapped.Err, statsdir.ErrNotPlain) {
				t.Errorf("the trap gave %+v", trapped)
			}
			if segments["1-1.oakum"].Snapshot == nil {
				t.Error("the real segment was not read")
			}
			if dir.Markers().Loaded {
				t.Error("the trap passed for a marker")
			}
			if touched() {
				t.Error("a file outside the directory was read")
			}
		})
	}
}

func TestAContainersDirectoryCannotLeadElsewhere(t *testing.T) {
	root := t.TempDir()
	volume := filepath.Join(root, "volume")
	must(t, os.MkdirAll(filepath.Join(volume, "sibling"), 0o750))
	must(t, os.Symlink(root, filepath.Join(volume, "absolute")))
	must(t, os.Symlink("sibling", filepath.Join(volume, "relative")))
	must(t, unix.Mkfifo(filepath.Join(volume, "fifo"), 0o600))
	for _, container := range []string{"absolute", "relative", "fifo", "..", ".", "", "../volume", "sibling/..", root} {
		if dir, err := statsdir.Open(volume, container); err == nil {
			dir.Close()
			t.Errorf("opened %q", container)
		}
	}
}

func TestSwappingASegmentForALinkNeverExposesTheTarget(t *testing.T) {
	dir, path := newDir(t)
	outside := filepath.Join(t.TempDir(), "other-pod.oakum")
	nodetest.Hold(t, outside, nodetest.Segment(999))
	segment, link := filepath.Join(path, "1-1.oakum"), filepath.Join(path, "link")
	nodetest.Hold(t, segment, nodetest.Segment(100))
	must(t, os.Symlink(outside, link))
	touched := watchUse(t, outside)
	readWhile(t, dir, 100, func() { _ = unix.Renameat2(unix.AT_FDCWD, segment, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE) })
	if touched() {
		t.Error("a file outside the directory was read")
	}
}

func TestASegmentThatShrinksWhileReadGivesTrueFiguresOrAnError(t *testing.T) {
	dir, path := newDir(t)
	whole := nodetest.Segment(100)
	file := nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), whole)
	random := rand.New(rand.NewPCG(1, 2))
	shrink := false
	readWhile(t, dir, 100, func() {
		if shrink = !shrink; shrink {
			_ = file.Truncate(random.Int64N(int64(len(whole))))
		} else {
			_, _ = file.WriteAt(whole, 0)
		}
	})
}

// readWhile reads until it has seen both outcomes often, and fails on any figure but liveBytes.
func readWhile(t *testing.T, dir *statsdir.Dir, liveBytes uint64, meddle func()) {
	t.Helper()
	var meddler sync.WaitGroup
	done := make(chan struct{})
	defer meddler.Wait()
	defer close(done)
	meddler.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				meddle()
			}
		}
	})
	deadline := time.Now().Add(time.Minute)
	for good, refused := 0, 0; good < 500 || refused < 500; {
		segments, err := visit(dir)
		must(t, err)
		for _, segment := range segments {
			if segment.Err != nil {
				refused++
			} else if good++; segment.Snapshot.Totals.LiveBytes != liveBytes {
				t.Fatalf("read %d live bytes", segment.Snapshot.Totals.LiveBytes)
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("only %d good and %d refused readings", good, refused)
		}
	}
}

func TestALeaseOnASegmentIsAnErrorAndNotAWait(t *testing.T) {
	dir, path := newDir(t)
	signal.Ignore(syscall.SIGIO)
	file := nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), nodetest.Segment(100))
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	must(t, err)
	segments, err := visit(dir)
	must(t, err)
	if got := segments["1-1.oakum"]; !errors.Is(got.Err, unix.EWOULDBLOCK) {
		t.Fatalf("got %+v", got)
	}
}

func TestAHugeSegmentCostsNoMoreThanASmallOne(t *testing.T) {
	dir, path := newDir(t)
	must(t, nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), nodetest.Segment(100)).Truncate(1<<40))
	must(t, nodetest.Hold(t, filepath.Join(path, abi.ControlFileName), nil).Truncate(1<<40))
	var budget statsdir.Budget
	var live uint64
	must(t, dir.VisitLive(&budget, func(segment statsdir.Segment) { live += segment.Snapshot.Totals.LiveBytes }))
	must(t, dir.SetKillSwitch(true))
	if live != 100 || budget.Spent() > 0.001 || !dir.KillSwitchOn() {
		t.Fatalf("read %d live bytes for %g of the budget", live, budget.Spent())
	}
}

func TestListingStopsAtTheBudgetButTheKillSwitchStillWorks(t *testing.T) {
	dir, path := newDir(t)
	nodetest.Write(t, filepath.Join(path, "junk"), nil)
	for i := range statsdir.MaxEntries + 1 {
		must(t, os.Link(filepath.Join(path, "junk"), filepath.Join(path, fmt.Sprint(i))))
	}
	if _, err := visit(dir); !errors.Is(err, statsdir.ErrOverBudget) {
		t.Errorf("got %v", err)
	}
	must(t, dir.SetKillSwitch(true))
	if !dir.KillSwitchOn() {
		t.Error("the kill switch is off")
	}
}

func TestSmallSegmentsThatDecodeToLargeOnesAreChargedInFull(t *testing.T) {
	dir, path := newDir(t)
	bomb := abitest.Assemble(abi.SegmentHeader{}, abitest.Slot(1,
		abitest.Section{Kind: abi.SectionKindTotals, Count: 1, Data: abitest.Encode(abi.Totals{UptimeMs: 1})},
		abitest.Section{Kind: abi.SectionKindSites, Count: abi.MaxSites, Data: make([]byte, abi.MaxSites)}))
	const files = 500
	for i := range files {
		nodetest.Hold(t, filepath.Join(path, fmt.Sprintf("%d-1.oakum", i)), bomb)
	}
	visited := 0
	if err := dir.VisitLive(new(statsdir.Budget), func(statsdir.Segment) { visited++ }); !errors.Is(err, statsdir.ErrOverBudget) || visited == files {
		t.Fatalf("visited %d: %v", visited, err)
	}
}

func TestTheKillSwitchIsWorldReadableAndTurnedOffByAWrite(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir, path := newDir(t)
	control := filepath.Join(path, abi.ControlFileName)
	must(t, dir.SetKillSwitch(false))
	if _, err := os.Stat(control); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a switch that was never on left a file: %v", err)
	}
	for _, ceiling := range []abi.Mode{abi.ModeObserve, abi.ModeUnset} {
		must(t, dir.SetKillSwitch(ceiling == abi.ModeObserve))
		first, err := os.Stat(control)
		must(t, err)
		must(t, dir.SetKillSwitch(ceiling == abi.ModeObserve))
		second, err := os.Stat(control)
		must(t, err)
		content, err := os.ReadFile(control)
		must(t, err)
		if !bytes.Equal(content, abi.EncodeControl(ceiling)) || first.Mode().Perm() != 0o644 || !os.SameFile(first, second) {
			t.Errorf("%s: content %x, mode %s, rewritten: %t", ceiling, content, first.Mode(), !os.SameFile(first, second))
		}
	}
}

func TestTheKillSwitchNeverWritesThroughATrap(t *testing.T) {
	for name, trap := range traps {
		t.Run(name, func(t *testing.T) {
			dir, path := newDir(t)
			outside := filepath.Join(t.TempDir(), "precious")
			nodetest.Write(t, outside, []byte("precious"))
			must(t, trap(t, outside, filepath.Join(path, abi.ControlFileName)))
			touched := watchUse(t, outside)

			err := dir.SetKillSwitch(true)
			if replaceable := name != "directory"; (err == nil) != replaceable || dir.KillSwitchOn() != replaceable {
				t.Errorf("on: %t, error: %v", dir.KillSwitchOn(), err)
			}
			if touched() {
				t.Error("a file outside the directory was read or written")
			}
			if entries, _ := os.ReadDir(path); len(entries) != 1 {
				t.Errorf("the directory holds %v", entries)
			}
		})
	}
}

func TestNoDescriptorIsLeftOpen(t *testing.T) {
	dir, path := newDir(t)
	nodetest.Hold(t, filepath.Join(path, "1-1.oakum"), nodetest.Segment(100))
	nodetest.Write(t, filepath.Join(path, "2-1.oakum"), nil)
	nodetest.Write(t, filepath.Join(path, abi.LoadedMarkerName), nil)
	must(t, unix.Mkfifo(filepath.Join(path, "3-1.oakum"), 0o600))
	before, _ := os.ReadDir("/proc/self/fd")
	for i := range 20 {
		_, err := visit(dir)
		must(t, errors.Join(err, dir.SetKillSwitch(i%2 == 0)))
		dir.Markers()
	}
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before) {
		t.Errorf("%d descriptors became %d", len(before), len(after))
	}
}
