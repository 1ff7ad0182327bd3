// Package scan asks a process for a reachability scan, saves the snapshot behind one, and marks a saved
// snapshot. Processes and files are untrusted. It builds for any system.
// Imports: abi, api/v1, report, symbolize.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

const pollPeriod = 100 * time.Millisecond

// Process is one that has a stats segment.
type Process interface {
	Snapshot() (*abi.Snapshot, error)
	RequestScan(id uint64, flags uint32) error
}

// Answer is a scan that went well.
type Answer struct {
	RequestID uint64
	Snapshot  *abi.Snapshot // the first to be published with its proof
}

// Ask has a process scan itself, with the flags of an abi.ScanRequest, and waits until ctx ends.
func Ask(ctx context.Context, process Process, flags uint32) (Answer, error) {
	before, err := process.Snapshot()
	if err != nil {
		return Answer{}, err
	}
	// The time sets this request apart from an earlier one that is still under way.
	id := max(uint64(time.Now().UnixMilli()), before.Totals.AnsweredRequest+1)
	if err := process.RequestScan(id, flags); err != nil {
		return Answer{}, fmt.Errorf("asking for a scan: %w", err)
	}
	for latest := before; ; {
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return Answer{}, errors.New("the wait was interrupted")
			}
			return Answer{}, silence(before, latest)
		case <-time.After(pollPeriod):
		}
		latest, err = process.Snapshot()
		switch {
		case err != nil:
			return Answer{}, fmt.Errorf("waiting for the scan: %w", err)
		case latest.Header != before.Header:
			return Answer{}, errors.New("it started another program before it answered; try again")
		case latest.Totals.AnsweredRequest >= id:
			return Answer{id, latest}, refusal(latest.Totals.ScanState, flags)
		}
	}
}

func silence(before, latest *abi.Snapshot) error {
	if latest.Sequence == before.Sequence {
		return errors.New("it did not answer in time, nor publish any stats: it may be stopped, or short of CPU")
	}
	return errors.New("it did not finish the scan in time; give a longer --timeout, or run 'leaks' later for the result")
}

func refusal(state abi.ScanState, flags uint32) error {
	switch {
	case state == abi.ScanStateDone, state == abi.ScanStateCannotSave && flags&abi.ScanAndSave == 0:
		return nil
	case state == abi.ScanStateCannotSave:
		return errors.New(report.ScanCause(state))
	}
	return fmt.Errorf("the scan was skipped (%s): %s", state, cmp.Or(report.ScanCause(state), "the allocator gives no cause"))
}
