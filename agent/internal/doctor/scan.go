package doctor

import (
	"context"
	"io"
	"time"

	"oakum.io/oakum/agent/internal/source/scan"
)

// With no memory target, so that only the cgroup can leave a snapshot short of room.
var scanning = experiment{feed: (*trial).scan, judge: (*trial).judgeScanning}

func (t *trial) scan(ctx context.Context, awk io.Writer) error {
	if err := t.leakUntil(ctx, awk, func() bool { return t.totals != nil || t.decided() }); err != nil || t.totals == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, trialPatience)
	defer cancel()
	var answer scan.Answer
	if answer, t.scanErr = scan.Ask(ctx, t.stats.Process(t.segmentName), 0); t.scanErr == nil {
		t.totals = &answer.Snapshot.Totals
	}
	return nil
}

func (t *trial) judgeScanning() verdict {
	switch {
	case t.totals == nil:
		return Failed.because("awk kept %s and the allocator reported nothing", size(t.leakedBytes))
	case t.scanErr != nil:
		return Warning.because("leaks can be neither proven nor reclaimed, as awk showed: %v", t.scanErr)
	// An awk may lose a little of its own, but it holds on to every line.
	case t.totals.UnreachableBytes > t.totals.ReachableBytes/10:
		return Failed.because("a scan took %s of awk's data for unreachable; use neither reclaim nor quarantine on this machine, and report this",
			size(t.totals.UnreachableBytes))
	}
	return OK.because("a scan paused awk for %v and found %s reachable, so leaks can be proven and reclaimed",
		time.Duration(t.totals.ScanPauseNs).Round(10*time.Microsecond), size(t.totals.ReachableBytes))
}
