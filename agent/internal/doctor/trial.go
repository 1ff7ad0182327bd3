package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/cli/launch"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

// oakum itself is static, so awk does the leaking: every Unix has one, and it keeps each line in
// malloc's memory. Printing the lines at the end shows whether they survived.
const hoard = `{ kept[NR] = $0 } END { for (i = 1; i <= NR; i++) print kept[i] }`

const (
	trialLineBytes    = 4000
	trialLinesPerStep = 128
	trialStep         = 100 * time.Millisecond
	trialLeakBytes    = 48 << 20
	enoughSpilled     = 4 << 20
	trialPatience     = 45 * time.Second
)

// An experiment is what a trial does with awk.
type experiment struct {
	memoryTarget string
	feed         func(*trial, context.Context, io.Writer) error
	judge        func(*trial) verdict
}

var spilling = experiment{"16Mi", (*trial).leak, (*trial).judgeSpilling}

func (m Machine) try(ctx context.Context, cgroup cgroupMemory, what experiment, t *trial) verdict {
	// If spilling fails, the whole leak stays in memory.
	if cgroup.limitBytes > 0 && cgroup.anonymousBytes+2*trialLeakBytes > cgroup.limitBytes {
		return Unchecked.because("this cgroup has less than %s to spare, so a trial leak could get a process killed", size(2*trialLeakBytes))
	}
	if awk := checkProgram("awk"); awk.status != OK {
		return Unchecked.because("the trial runs awk under the allocator, but %s", awk.message)
	}
	volume, err := os.MkdirTemp("", "oakum-doctor-")
	if err != nil {
		return Unchecked.because("the trial needs a directory for its stats; set TMPDIR: %v", err)
	}
	defer func() { _ = os.RemoveAll(volume) }()
	settings := launch.Settings{Library: m.Library, Mode: "tolerate", MemoryTarget: what.memoryTarget, SpillDirectory: m.SpillDir}
	environment, err := settings.Environment([]string{"LC_ALL=C", "OAKUM_STALE_AFTER=1s", "OAKUM_STATS_DIR=" + volume})
	if err != nil {
		return Failed.because("%v", err)
	}
	if t.stats, err = statsdir.Open(filepath.Dir(volume), filepath.Base(volume)); err != nil {
		return Unchecked.because("%v", err)
	}
	defer t.stats.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*trialPatience)
	defer cancel()
	return t.run(ctx, environment, what)
}

type trial struct {
	stats       *statsdir.Dir
	leakedBytes uint64
	totals      *abi.Totals // nil until the allocator reports
	segmentName string
	scanErr     error
}

func (t *trial) run(ctx context.Context, environment []string, what experiment) verdict {
	var complaints strings.Builder
	sent, returned := sha256.New(), sha256.New()
	awk := exec.CommandContext(ctx, "awk", hoard)
	awk.Env, awk.Stdout, awk.Stderr = environment, returned, &complaints
	input, err := awk.StdinPipe()
	if err == nil {
		err = awk.Start()
	}
	if err != nil {
		return Unchecked.because("starting awk: %v", err)
	}
	leakErr := what.feed(t, ctx, io.MultiWriter(input, sent))
	err = errors.Join(input.Close(), awk.Wait(), leakErr)
	said := fmt.Sprintf("%.300s", strings.TrimSpace(complaints.String()))
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return Unchecked.because("the trial was interrupted")
	case err != nil:
		return Failed.because("awk failed under the allocator: %v %s", err, said)
	case !bytes.Equal(sent.Sum(nil), returned.Sum(nil)):
		return Failed.because("awk's data came back changed; do not use the allocator on this machine, and report this")
	case !t.stats.Markers().Loaded:
		return Failed.because("awk did not load the allocator: %s", said)
	}
	return what.judge(t)
}

func (t *trial) leak(ctx context.Context, awk io.Writer) error {
	return t.leakUntil(ctx, awk, t.decided)
}

func (t *trial) leakUntil(ctx context.Context, awk io.Writer, enough func() bool) error {
	random := make([]byte, trialLineBytes/2)
	for deadline := time.Now().Add(trialPatience); !enough() && time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(trialStep) {
		for i := 0; i < trialLinesPerStep && t.leakedBytes < trialLeakBytes; i++ {
			_, _ = rand.Read(random) // It never fails.
			if _, err := fmt.Fprintln(awk, hex.EncodeToString(random)); err != nil {
				return err
			}
			t.leakedBytes += trialLineBytes
		}
		err := t.stats.VisitLive(new(statsdir.Budget), func(segment statsdir.Segment) {
			if segment.Err == nil {
				t.totals, t.segmentName = &segment.Snapshot.Totals, segment.Name
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) decided() bool {
	if t.totals == nil {
		// The pipe is far smaller than this, so awk has been running for a while.
		return t.leakedBytes > 1<<20 && !t.stats.Markers().Loaded
	}
	return t.totals.SpilledBytes >= enoughSpilled || cannotSpill(t.totals)
}

func cannotSpill(totals *abi.Totals) bool {
	return totals.SpillState != abi.SpillStateReady && totals.SpillState != abi.SpillStateDiskSlow
}

func (t *trial) judgeSpilling() verdict {
	switch {
	case t.totals == nil:
		return Failed.because("awk leaked %s and the allocator reported nothing", size(t.leakedBytes))
	case t.totals.SpilledBytes >= enoughSpilled:
		return OK.because("awk leaked %s, the kernel confirmed that %s left RAM, and all of it came back intact", size(t.leakedBytes), size(t.totals.SpilledBytes))
	case t.totals.SpillState == abi.SpillStateReady:
		return Failed.because("awk leaked %s, and after %s only %s had left RAM", size(t.leakedBytes), trialPatience, size(t.totals.SpilledBytes))
	}
	return Failed.because("leaks will be reported but not tolerated, because the allocator cannot spill: %s", strings.ReplaceAll(t.totals.SpillState.String(), "_", " "))
}
