package main

import (
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

func newLeaksCommand() *cobra.Command {
	command := &cobra.Command{Use: "leaks PID", Short: "List the call stacks that are leaking, worst first"}
	return reportOnTarget(command, func(t target) table {
		leaks := findLeaks(t)
		for _, note := range leaks.Notes {
			command.PrintErrln(note)
		}
		return leaks
	})
}

func findLeaks(t target) *report.Leaks {
	if t.snapshot == nil {
		return &report.Leaks{Sites: []report.Site{}, Notes: []string{inactiveNote(t.pid.Outline())}}
	}
	names := symbolize.New(t.pid.Path("root"), symbolize.Options{DebugInfo: true, Executable: t.pid.Path("exe")})
	return report.NewLeaks(t.snapshot, names, time.Now())
}
