package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
)

type table interface{ WriteTable(io.Writer) error }

// An output is the choice between a table and JSON.
type output struct{ asJSON bool }

func addOutputFlags(command *cobra.Command) *output {
	chosen := &output{}
	command.Flags().BoolVar(&chosen.asJSON, "json", false, "print JSON")
	command.Flags().FuncP("output", "o", "the `FORMAT`: json, the same as --json", func(format string) error {
		if !strings.EqualFold(format, "json") {
			return errors.New("the only format is json")
		}
		chosen.asJSON = true
		return nil
	})
	complete(command, "output", cobra.FixedCompletions([]string{"json"}, cobra.ShellCompDirectiveNoFileComp))
	return chosen
}

func (o *output) print(command *cobra.Command, result table) error {
	if o.asJSON {
		return report.WriteJSON(command.OutOrStdout(), result)
	}
	return result.WriteTable(command.OutOrStdout())
}
