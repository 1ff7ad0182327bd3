package cli

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/process"
	"oakum.io/oakum/agent/internal/profile"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A processTarget is a process on this machine.
type processTarget struct {
	command  *cobra.Command
	pid      process.PID
	snapshot *shm.Snapshot // nil if it has the library but no segment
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
	err = profile.Write(&file, profile.Process{Snapshot: t.snapshot, Frames: names.Stacks(t.snapshot.Mappings, profile.Stacks(t.snapshot))})
	return file.Bytes(), err
}

func (t processTarget) symbolizer() (*symbolize.Symbolizer, error) {
	debuginfod, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return nil, err
	}
	return symbolize.New(t.pid.Path("root"), symbolize.Options{DebugInfo: true, Executable: t.pid.Path("exe"), Debuginfod: debuginfod}), nil
}

func inactiveNote(outline process.Outline) string {
	note := "The allocator is loaded but has no stats: the heap has not reached 4 MiB, or the program has its own malloc."
	if len(outline.Descendants) > 0 {
		note += " These descendants have stats: " + strings.Trim(fmt.Sprint(outline.Descendants), "[]") + "."
	}
	return note
}
