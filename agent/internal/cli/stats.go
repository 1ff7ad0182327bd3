package cli

import "github.com/spf13/cobra"

func newStatsCommand() *cobra.Command {
	command := &cobra.Command{Use: "stats TARGET", Short: "Show where a process's or a container's memory is, and whether it can spill"}
	output := addOutputFlags(command)
	return onTarget(command, func(t target) error {
		stats, err := t.stats()
		if err != nil {
			return err
		}
		return output.print(command, stats)
	})
}
