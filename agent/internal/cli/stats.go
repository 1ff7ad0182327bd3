package cli

import "github.com/spf13/cobra"

func newStatsCommand() *cobra.Command {
	command := &cobra.Command{Use: "stats TARGET", Short: "Show where a process's or a container's memory is, and whether it can spill"}
	output := AddOutputFlags(command)
	return AddTargetFlags(command).onTarget(command, func(t Target) error {
		stats, err := t.Stats()
		if err != nil {
			return err
		}
		return output.Print(command, stats)
	})
}
