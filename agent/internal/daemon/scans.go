package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	local "oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/source/scan"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

// Prove has the worst processes scan themselves one at a time, since each checks the headroom
// for its own snapshot alone.
func (s source) Prove(ctx context.Context, key agentv1.Key, wait time.Duration) (*agentv1.Report, error) {
	view, processes, err := s.readScannable(ctx, key)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var failures []error
	scanned := 0
	for _, p := range processes[:min(len(processes), fullDetail.processes)] {
		if _, err := s.ask(ctx, waiting, view, p, 0); err != nil {
			failures = append(failures, err)
		} else {
			scanned++
		}
		if waiting.Err() != nil {
			break
		}
	}
	if scanned == 0 {
		return nil, failures[0]
	}
	found, err := s.liveReport(ctx, key, true)
	if err != nil {
		return nil, err
	}
	if scanned < len(processes) {
		found.Notes = append(found.Notes, fmt.Sprintf("Only %d of the %d processes were scanned now.", scanned, len(processes)))
	}
	for _, failure := range failures {
		found.Notes = append(found.Notes, failure.Error()+".")
	}
	return found, nil
}

// readScannable is readSome without the Go heaps, which have no segment to ask.
func (s source) readScannable(ctx context.Context, key agentv1.Key) (containerView, []process, error) {
	view, processes, err := s.readSome(ctx, key, (*statsdir.Dir).VisitLive)
	processes = slices.DeleteFunc(processes, func(p process) bool { return p.segmentName == "" })
	if err == nil && len(processes) == 0 {
		err = fmt.Errorf("%w from %s: a Go heap cannot be scanned, as its collector frees what is unreachable", report.ErrNoProof, key)
	}
	return view, processes, err
}

// ask gives the process until waiting ends, and the pod's files until ctx does.
func (s source) ask(ctx, waiting context.Context, view containerView, p process, flags uint32) (requestID uint64, err error) {
	var answer scan.Answer
	err = s.onDemand(ctx, view, func() error {
		dir, err := openStats(view.pod, view.name)
		if err != nil {
			return err
		}
		defer dir.Close()
		asked := dir.Process(p.segmentName)
		defer asked.WithdrawRequest()
		answer, err = scan.Ask(waiting, asked, flags)
		return noProof(p, err)
	})
	if err != nil {
		return 0, err
	}
	return answer.RequestID, nil
}

func noProof(p process, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w from the container's pid %d: %w", report.ErrNoProof, p.Snapshot.Header.PID, cause)
}

func (s source) Snapshot(ctx context.Context, key agentv1.Key, wait time.Duration) (io.ReadCloser, error) {
	view, processes, err := s.readScannable(ctx, key)
	if err != nil {
		return nil, err
	}
	p := processes[0]
	if p.PID == 0 {
		return nil, noProof(p, errors.New("the agent cannot see the process, and needs agent.hostPID=true to fetch its snapshot"))
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	requestID, err := s.ask(ctx, waiting, view, p, abi.ScanAndSave)
	if err != nil {
		return nil, err
	}
	file, writer := io.Pipe()
	go func() {
		writer.CloseWithError(s.onDemand(ctx, view, func() error {
			ctx, cancel := context.WithTimeout(ctx, namingTime)
			defer cancel()
			names, release := s.namesOf(ctx, view)
			defer release()
			return noProof(p, local.PID(p.PID).SaveSnapshot(writer, requestID, names))
		}))
	}()
	return file, nil
}
