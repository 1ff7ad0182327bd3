package statsdir

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

const listingBytes = 8192

// Segment is the stats of one process, or a file named like them that cannot be read.
type Segment struct {
	Name string
	// PID is in the caller's PID namespace, and 0 if the process is not visible from there.
	PID      int
	Snapshot *abi.Snapshot // nil with Err
	Usage    *abi.Usage    // nil unless it was asked for, and the process has a whole one
	Err      error
}

// VisitLive calls visit for each segment whose process lives and has published a snapshot.
func (d *Dir) VisitLive(budget *Budget, visit func(Segment)) error {
	return d.visit(selection{live: true}, budget, visit)
}

// VisitSurveyed is VisitLive with each snapshot's Survey filled in, if its process has a whole one.
func (d *Dir) VisitSurveyed(budget *Budget, visit func(Segment)) error {
	return d.visit(selection{live: true, survey: true}, budget, visit)
}

// VisitWithUsage is VisitSurveyed with each segment's Usage filled in.
func (d *Dir) VisitWithUsage(budget *Budget, visit func(Segment)) error {
	return d.visit(selection{live: true, survey: true, usage: true}, budget, visit)
}

// VisitDead calls visit for each segment that a process left behind, with its last snapshot.
func (d *Dir) VisitDead(budget *Budget, visit func(Segment)) error {
	return d.visit(selection{}, budget, visit)
}

type selection struct{ live, survey, usage bool }

func (d *Dir) visit(which selection, budget *Budget, visit func(Segment)) error {
	listing, err := openAt(d.fd, ".", unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY})
	if err != nil {
		return fmt.Errorf("listing the stats directory: %w", err)
	}
	defer closeFD(listing)
	var buffer [listingBytes]byte
	// Renames during a listing can show one name twice.
	seen := map[string]bool{}
	for {
		n, err := unix.ReadDirent(listing, buffer[:])
		if err != nil {
			return fmt.Errorf("listing the stats directory: %w", err)
		}
		if n == 0 {
			return nil
		}
		_, _, names := unix.ParseDirent(buffer[:n], -1, nil)
		for _, name := range names {
			if budget.Spent() == 1 {
				return ErrOverBudget
			}
			budget.entries++
			if !strings.HasSuffix(name, abi.SegmentSuffix) || seen[name] {
				continue
			}
			seen[name] = true
			if segment, wanted := d.readSegment(name, which, budget); wanted {
				budget.segments++
				visit(segment)
			}
		}
	}
}

func (d *Dir) readSegment(name string, which selection, budget *Budget) (segment Segment, wanted bool) {
	file, err := d.openPlain(name)
	if err != nil {
		return Segment{Name: name, Err: err}, !errors.Is(err, fs.ErrNotExist)
	}
	defer file.close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(uintptr(file.fd), unix.F_GETLK, &lock); err != nil {
		return Segment{Name: name, Err: err}, true
	}
	if locked := lock.Type != unix.F_UNLCK; locked != which.live {
		return Segment{}, false
	}
	snapshot, err := abi.Read(file)
	if err == nil && which.survey {
		snapshot.Survey, _ = abi.ReadSurvey(file)
	}
	var usage *abi.Usage
	if err == nil && which.usage {
		usage, _ = abi.ReadUsage(file)
	}
	budget.bytes += max(file.bytesRead, decodedBytes(snapshot))
	return Segment{Name: name, PID: max(0, int(lock.Pid)), Snapshot: snapshot, Usage: usage, Err: err}, !errors.Is(err, abi.ErrNotReady)
}

// A crafted snapshot of short records is small on disk and large once decoded.
func decodedBytes(snapshot *abi.Snapshot) int {
	if snapshot == nil {
		return 0
	}
	return len(snapshot.Sites)*int(unsafe.Sizeof(abi.Site{})) + len(snapshot.Mappings)*int(unsafe.Sizeof(abi.Module{})) +
		len(snapshot.Survey)*int(unsafe.Sizeof(abi.SiteLifetime{}))
}
