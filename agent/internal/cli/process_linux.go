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

// A processTarget is a process on this machine.
type processTarget struct {
	command  *cobra.Command
	pid      process.PID
	snapshot *abi.Snapshot // nil if it has the library but no segment
}

func readProcess(command *cobra.Command, argument string) (Target, error) {
	pid, err := process.ParsePID(argument)
	if err != nil {
		return nil, err
	}
	snapshot, err := pid.Snapshot()
	if errors.Is(err, process.ErrNoSegment) {
		err = pid.CheckLoaded()
	}
	return processTarget{command, pid, snapshot}, err
}

func (t processTarget) Report(sites bool) (found *agentv1.Report, err error) {
	if t.snapshot == nil {
		outline := t.pid.Outline()
		stats := &agentv1.Stats{Pid: int64(t.pid), Command: outline.Command, FootprintBytes: outline.FootprintBytes, Note: inactiveNote(outline)}
		return report.Inactive(&agentv1.Container{}, stats), nil
	}
	var names symbolize.Namer
	if sites {
		if names, err = t.namer(); err != nil {
			return nil, err
		}
	}
	return report.OfProcess(report.NewProcess("", int(t.pid), t.snapshot), names, time.Now()), nil
}

func (t processTarget) Profile() ([]byte, error) {
	names, err := t.namer()
	if err != nil {
		return nil, err
	}
	t.snapshot.Survey = t.pid.Survey()
	var file bytes.Buffer
	err = pprof.Write(&file, pprof.Named(t.snapshot, names))
	return file.Bytes(), err
}

func (t processTarget) Usage() ([]byte, error) {
	names, err := t.namer()
	if err != nil {
		return nil, err
	}
	t.snapshot.Survey = t.pid.Survey()
	whole := usage.Process{PID: int(t.pid), Snapshot: t.snapshot, Usage: t.pid.Usage(), Leaks: analyze.Leaks(t.snapshot)}
	whole.Name(names, report.Full)
	var file bytes.Buffer
	err = usage.Build(whole).Save(&file)
	return file.Bytes(), err
}

func (t processTarget) Prove(wait time.Duration) (*agentv1.Report, error) {
	names, err := t.namer()
	if err != nil {
		return nil, err
	}
	answer, err := t.ask(wait, 0)
	if err != nil {
		return nil, err
	}
	return report.OfProcess(report.NewProcess("", int(t.pid), answer.Snapshot).Proven(), names, time.Now()), nil
}

func (t processTarget) SaveSnapshot(out io.Writer, wait time.Duration) error {
	names, err := t.namer()
	if err != nil {
		return err
	}
	answer, err := t.ask(wait, abi.ScanAndSave)
	if err != nil {
		return err
	}
	return t.pid.SaveSnapshot(out, answer.RequestID, names)
}

func (t processTarget) ask(wait time.Duration, flags uint32) (scan.Answer, error) {
	ctx, cancel := context.WithTimeout(t.command.Context(), wait)
	defer cancel()
	answer, err := scan.Ask(ctx, t.pid, flags)
	if errors.Is(err, process.ErrNoSegment) {
		err = errors.New("it ended, or started another program, before it answered")
	}
	if err != nil {
		err = fmt.Errorf("no proof from pid %d: %w", t.pid, err)
	}
	return answer, err
}

// namer fails for a process that has no stats, since nothing can then be asked of it.
func (t processTarget) namer() (symbolize.Namer, error) {
	if t.snapshot == nil {
		return nil, errors.New(inactiveNote(t.pid.Outline()))
	}
	debuginfod, err := symbolize.DebuginfodFromEnv()
	return t.pid.Namer(symbolize.Options{DebugInfo: true, Debuginfod: debuginfod}), err
}

func inactiveNote(outline process.Outline) string {
	note := "The allocator is loaded but has no stats: the heap has not reached 4 MiB, or the program has its own malloc or a strict seccomp filter."
	if len(outline.Descendants) > 0 {
		note += " These descendants have stats: " + strings.Trim(fmt.Sprint(outline.Descendants), "[]") + "."
	}
	return note
}
