package cli

import (
	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/export/text"
)

func newStatsCommand() *cobra.Command {
	command := &cobra.Command{Use: "stats TARGET", Short: "Show where a process's or a container's memory is, and whether it can spill"}
	output := AddOutputFlags(command)
	return AddTargetFlags(command).onTarget(command, func(t Target) error {
		found, err := t.Report(false)
		if err != nil {
			return err
		}
		return output.Print(command, text.Stats{Stats: found.Stats})
	})
}
