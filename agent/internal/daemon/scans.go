package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/insight"
	local "oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/source/scan"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Prove has the most telling processes scan themselves one at a time, since each checks the headroom
// for its own snapshot alone.
func (s source) Prove(ctx context.Context, key insight.Key, wait time.Duration) (*insight.Report, error) {
	view, processes, err := s.readSome(ctx, key, (*statsdir.Dir).VisitLive)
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
	found, err := s.liveReport(ctx, key, func(p *process) { p.Verdict.Leaks = analyze.Proven(p.Snapshot, p.Verdict.Leaks) })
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

// ask gives the process until waiting ends, and the pod's files until ctx does.
func (s source) ask(ctx, waiting context.Context, view containerView, p process, flags uint32) (scan.Answer, error) {
	return onDemand(ctx, s, view, func() (scan.Answer, error) {
		dir, err := openStats(view.pod, view.name)
		if err != nil {
			return scan.Answer{}, err
		}
		defer dir.Close()
		asked := dir.Process(p.segmentName)
		defer asked.WithdrawRequest()
		answer, err := scan.Ask(waiting, asked, flags)
		if err != nil {
			err = noProof(p, err)
		}
		return answer, err
	})
}

func noProof(p process, cause error) error {
	return fmt.Errorf("%w from the container's pid %d: %w", insight.ErrNoProof, p.Snapshot.Header.PID, cause)
}

func (s source) Snapshot(ctx context.Context, key insight.Key, wait time.Duration) (io.ReadCloser, error) {
	view, processes, err := s.readSome(ctx, key, (*statsdir.Dir).VisitLive)
	if err != nil {
		return nil, err
	}
	p := processes[0]
	if p.PID == 0 {
		return nil, noProof(p, errors.New("the agent cannot see the process, and needs agent.hostPID=true to fetch its snapshot"))
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	answer, err := s.ask(ctx, waiting, view, p, abi.ScanAndSave)
	if err != nil {
		return nil, err
	}
	file, writer := io.Pipe()
	go func() {
		_, err := onDemand(ctx, s, view, func() (struct{}, error) {
			names, release := s.namesOf(view)
			defer release()
			err := local.PID(p.PID).SaveSnapshot(writer, answer.RequestID, func(mappings []abi.Mapping, stacks [][]uint64) ([][]symbolize.Frame, map[string]error) {
				ctx, cancel := context.WithTimeout(ctx, namingTime)
				defer cancel()
				return resolve(ctx, names, mappings, stacks)
			})
			if err != nil {
				err = noProof(p, err)
			}
			return struct{}{}, err
		})
		writer.CloseWithError(err)
	}()
	return file, nil
}
