package main

import (
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
)

func newStatsCommand() *cobra.Command {
	command := &cobra.Command{Use: "stats PID", Short: "Show where a process's memory is, and whether it can spill"}
	return reportOnTarget(command, func(t target) table {
		if t.snapshot == nil {
			outline := t.pid.Outline()
			return report.InactiveStats(int(t.pid), outline.Command, outline.FootprintBytes, inactiveNote(outline))
		}
		return report.NewStats(int(t.pid), t.snapshot, time.Now())
	})
}
