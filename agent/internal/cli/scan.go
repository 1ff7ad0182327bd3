package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/source/scan"
)

func newScanCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "scan FILE", Short: "Find the unreachable memory in a saved snapshot",
		Long: "Mark a file from the snapshot command, and report as 'leaks --prove' does. A FILE of - is standard input.",
	}
	output := addLeaksOutputFlags(command)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 {
			return fmt.Errorf("scan needs one file, as in '%s heap.snapshot'", command.CommandPath())
		}
		name, file := arguments[0], command.InOrStdin()
		if name != "-" {
			opened, err := os.Open(name)
			if errors.Is(err, fs.ErrNotExist) && IsTarget(name) {
				return fmt.Errorf("there is no file %q; to scan a running program, use 'leaks --prove'", name)
			}
			if err != nil {
				return err
			}
			defer opened.Close()
			file = opened
		}
		found, err := scan.Mark(file)
		if err != nil {
			return printable(fmt.Errorf("%s: %w", name, err))
		}
		return output.printLeaks(command, found)
	}
	return command
}
