package local

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"oakum.io/oakum/injector/manifest"
)

func newInjectCommand() *cobra.Command {
	var file string
	var namespaceOptedIn bool
	config := manifest.DefaultConfig()
	command := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Print a pod or workload as it would be admitted",
		Long: "Print a pod or workload as it would be admitted. No cluster is contacted, so the flags\n" +
			"stand in for the chart's values. Admission warnings go to standard error.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if file == "" {
				return errors.New("name a manifest with -f FILE, or -f - for standard input")
			}
			if err := config.Validate(); err != nil {
				return err
			}
			input := command.InOrStdin()
			if file != "-" {
				opened, err := os.Open(file)
				if err != nil {
					return err
				}
				defer func() { _ = opened.Close() }()
				input = opened
			}
			output, warnings, err := manifest.Inject(input, namespaceOptedIn, config)
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			for _, warning := range warnings {
				command.PrintErrln("Warning:", warning)
			}
			_, err = command.OutOrStdout().Write(output)
			return err
		},
	}
	command.Flags().StringVarP(&file, "filename", "f", "", "YAML or JSON objects; - is standard input")
	command.Flags().BoolVar(&namespaceOptedIn, "namespace-opted-in", false, "assume that the namespace has the label oakum.io/inject=true")
	config.AddFlags(command.Flags())
	return command
}
