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

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/analyze/usage"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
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

func (t processTarget) Stats() (*report.Stats, error) {
	if t.snapshot == nil {
		outline := t.pid.Outline()
		return report.InactiveStats(int(t.pid), outline.Command, outline.FootprintBytes, inactiveNote(outline)), nil
	}
	return report.NewStats(int(t.pid), t.snapshot, time.Now()), nil
}

func (t processTarget) Leaks() (*report.Leaks, error) {
	if t.snapshot == nil {
		printNotes(t.command, inactiveNote(t.pid.Outline()))
		return &report.Leaks{Sites: []report.Site{}}, nil
	}
	names, err := t.symbolizer()
	if err != nil {
		return nil, err
	}
	leaks := report.NewLeaks(t.snapshot, names, time.Now())
	printNotes(t.command, leaks.Notes...)
	return leaks, nil
}

func (t processTarget) Profile() ([]byte, error) {
	if t.snapshot == nil {
		return nil, errors.New(inactiveNote(t.pid.Outline()))
	}
	names, err := t.symbolizer()
	if err != nil {
		return nil, err
	}
	t.snapshot.Survey = t.pid.Survey()
	var file bytes.Buffer
	err = pprof.Write(&file, pprof.Process{Snapshot: t.snapshot, Frames: names.Stacks(t.snapshot.Mappings, pprof.Stacks(t.snapshot))})
	return file.Bytes(), err
}

func (t processTarget) Usage() ([]byte, error) {
	if t.snapshot == nil {
		return nil, errors.New(inactiveNote(t.pid.Outline()))
	}
	names, err := t.symbolizer()
	if err != nil {
		return nil, err
	}
	t.snapshot.Survey = t.pid.Survey()
	whole := usage.Process{PID: int(t.pid), Snapshot: t.snapshot, Usage: t.pid.Usage(), Leaks: analyze.Leaks(t.snapshot)}
	whole.Name(names)
	var file bytes.Buffer
	err = usage.Build(whole).Save(&file)
	return file.Bytes(), err
}

func (t processTarget) Prove(wait time.Duration) (*report.Leaks, error) {
	names, err := t.symbolizer()
	if err != nil {
		return nil, err
	}
	answer, err := t.ask(wait, 0)
	if err != nil {
		return nil, err
	}
	leaks := report.ProvenLeaks(answer.Snapshot, names, time.Now())
	printNotes(t.command, leaks.Notes...)
	return leaks, nil
}

func (t processTarget) SaveSnapshot(out io.Writer, wait time.Duration) error {
	names, err := t.symbolizer()
	if err != nil {
		return err
	}
	answer, err := t.ask(wait, abi.ScanAndSave)
	if err != nil {
		return err
	}
	return t.pid.SaveSnapshot(out, answer.RequestID, func(mappings []abi.Mapping, stacks [][]uint64) ([][]symbolize.Frame, map[string]error) {
		frames := names.Stacks(mappings, stacks)
		return frames, names.Problems()
	})
}

func (t processTarget) ask(wait time.Duration, flags uint32) (scan.Answer, error) {
	if t.snapshot == nil {
		return scan.Answer{}, errors.New(inactiveNote(t.pid.Outline()))
	}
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

func (t processTarget) symbolizer() (*symbolize.Symbolizer, error) {
	debuginfod, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return nil, err
	}
	return symbolize.New(t.pid.Path("root"), symbolize.Options{DebugInfo: true, Executable: t.pid.Path("exe"), Debuginfod: debuginfod}), nil
}

func inactiveNote(outline process.Outline) string {
	note := "The allocator is loaded but has no stats: the heap has not reached 4 MiB, or the program has its own malloc or a strict seccomp filter."
	if len(outline.Descendants) > 0 {
		note += " These descendants have stats: " + strings.Trim(fmt.Sprint(outline.Descendants), "[]") + "."
	}
	return note
}
