package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func newProfileCommand() *cobra.Command {
	command := &cobra.Command{Use: "profile TARGET -o FILE", Short: "Save the heap as a pprof file"}
	path := command.Flags().StringP("output", "o", "", "the `FILE` to write; - is standard output")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *path == "" || (*path == "-" && isTerminal(command.OutOrStdout())) {
			return errors.New("name a file for the profile, as in -o heap.pb.gz")
		}
		return nil
	}
	return AddTargetFlags(command).onTarget(command, func(t Target) error {
		file, err := t.Profile()
		if err != nil {
			return err
		}
		return WriteFile(command, *path, 0o666, Bytes(file))
	})
}
