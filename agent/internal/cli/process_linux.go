package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/source/scan"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A processTarget is a process on this machine, with its descendants.
type processTarget struct {
	command *cobra.Command
	pid     process.PID
	members []process.Member // those that have stats, the root first
	goHeaps *goHeaps
}

func (f *TargetFlags) readProcess(command *cobra.Command, argument string) (Target, error) {
	if f.goHeaps == nil {
		f.goHeaps = newGoHeaps(f.goWatch, false)
	}
	pid, err := process.ParsePID(argument)
	t := processTarget{command: command, pid: pid, goHeaps: f.goHeaps}
	if err != nil || f.withoutAllocator {
		return t, err
	}
	if t.members, err = pid.Tree(); err != nil || len(t.members) > 0 {
		return t, err
	}
	if programs, err := process.NewFamily(pid).FollowGo(t.goHeaps.group); programs > 0 {
		return t, nil
	} else if err != nil {
		return t, err
	}
	return t, pid.CheckLoaded()
}

func (t processTarget) Report(sites bool) (*agentv1.Report, error) {
	if !sites {
		return t.withGo(t.goHeaps, goWatch{}).report(false, nil)
	}
	return t.withGo(t.goHeaps, t.goHeaps.watch).report(true, nil)
}

func (t processTarget) report(sites bool, account *report.Account) (*agentv1.Report, error) {
	subject := &report.Subject{Detail: report.Full, Account: account}
	if len(t.members) == 0 && account != nil {
		return report.Build(&agentv1.Container{}, subject, time.Now()), nil
	}
	if len(t.members) == 0 {
		outline := t.pid.Outline()
		stats := &agentv1.Stats{Pid: int64(t.pid), Command: outline.Command, FootprintBytes: outline.FootprintBytes, Note: inactiveNote}
		return report.Inactive(&agentv1.Container{}, stats), nil
	}
	err := t.eachMember(func(m process.Member, names symbolize.Namer) {
		if !sites {
			names = nil
		}
		subject.Add(report.NewProcess(fmt.Sprint(m.PID), int(m.PID), m.Snapshot), names)
	})
	return report.Build(&agentv1.Container{}, subject, time.Now()), err
}

func (t processTarget) Profile() ([]byte, error) {
	var heaps []pprof.Process
	// A second reading tells that the last collection is over.
	err := t.withGo(newGoHeaps(goWatch{}, true), watchFor(readGoEvery/2)).eachMember(func(m process.Member, names symbolize.Namer) {
		m.Snapshot.Survey = m.Survey()
		heaps = append(heaps, pprof.Named(m.Snapshot, names))
	})
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = pprof.Write(&file, heaps...)
	return file.Bytes(), err
}

func (t processTarget) Usage() ([]byte, error) {
	var parts []usage.Process
	err := t.withGo(t.goHeaps, t.goHeaps.watch).eachMember(func(m process.Member, names symbolize.Namer) {
		m.Snapshot.Survey = m.Survey()
		part := usage.Process{PID: int(m.PID), Snapshot: m.Snapshot, Usage: m.Usage(), Leaks: analyze.Leaks(m.Snapshot)}
		part.Name(names, report.Full)
		parts = append(parts, part)
	})
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = usage.Build(parts...).Save(&file)
	return file.Bytes(), err
}

// Prove scans one process at a time, since each scan needs spare memory. It fails only if all of them do.
func (t processTarget) Prove(wait time.Duration) (*agentv1.Report, error) {
	ctx, cancel := context.WithTimeout(t.command.Context(), wait)
	defer cancel()
	subject := &report.Subject{Detail: report.Full}
	var failures []error
	err := t.eachMember(func(m process.Member, names symbolize.Namer) {
		if answer, err := ask(ctx, m.PID, 0); err != nil {
			failures = append(failures, err)
		} else {
			m.Snapshot = answer.Snapshot
		}
		subject.Add(report.NewProcess(fmt.Sprint(m.PID), int(m.PID), m.Snapshot).Proven(), names)
	})
	if err != nil || len(failures) == len(t.members) {
		return nil, errors.Join(append(failures, err)...)
	}
	found := report.Build(&agentv1.Container{}, subject, time.Now())
	for _, failure := range failures {
		found.Notes = append(found.Notes, fmt.Sprintf("There is %v.", failure))
	}
	return found, nil
}

// SaveSnapshot takes the largest process, since a file holds one heap.
func (t processTarget) SaveSnapshot(out io.Writer, wait time.Duration) error {
	var largest process.Member
	var names symbolize.Namer
	err := t.eachMember(func(m process.Member, own symbolize.Namer) {
		if names == nil || m.Snapshot.Totals.LiveBytes > largest.Snapshot.Totals.LiveBytes {
			largest, names = m, own
		}
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.command.Context(), wait)
	defer cancel()
	answer, err := ask(ctx, largest.PID, abi.ScanAndSave)
	if err != nil {
		return err
	}
	return largest.PID.SaveSnapshot(out, answer.RequestID, names)
}

func ask(ctx context.Context, pid process.PID, flags uint32) (scan.Answer, error) {
	answer, err := scan.Ask(ctx, pid, flags)
	if errors.Is(err, process.ErrNoSegment) {
		err = errors.New("it ended, or started another program, before it answered")
	}
	if err != nil {
		err = fmt.Errorf("no proof from pid %d: %w", pid, err)
	}
	return answer, err
}

// eachMember fails if no process has stats, since nothing can then be asked of them.
func (t processTarget) eachMember(visit func(process.Member, symbolize.Namer)) error {
	if len(t.members) == 0 && len(t.goHeaps.group.Read()) > 0 {
		return errors.New("a Go heap cannot be scanned, as its collector frees what is unreachable; 'oakum leaks' reads it")
	}
	if len(t.members) == 0 {
		return errors.New(strings.TrimSuffix(inactiveNote, "."))
	}
	debuginfod, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return err
	}
	for _, m := range t.members {
		visit(m, m.PID.Namer(symbolize.Options{DebugInfo: true, Debuginfod: debuginfod}))
	}
	return nil
}

var inactiveNote = "The allocator is loaded but has no stats: the heap has not reached 4 MiB, or the program has its own malloc or a strict seccomp filter."
