package cli

import "github.com/spf13/cobra"

func newLeaksCommand() *cobra.Command {
	command := &cobra.Command{Use: "leaks TARGET", Short: "List the call stacks that are leaking, worst first"}
	output := addOutputFlags(command)
	return onTarget(command, func(t target) error {
		leaks, err := t.leaks()
		if err != nil {
			return err
		}
		return output.print(command, leaks)
	})
}
