// Command kubectl-oakum is the kubectl plugin: oakum's reports, without its agent and its launcher.
// Imports: cli.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli"
)

// version is set by the linker.
var version = "unknown"

func main() {
	root := cli.NewRoot(version)
	root.Short = "Find the line that leaks in a pod, even a dead one"
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl oakum"}
	// kubectl completes a plugin's arguments by calling kubectl_complete-oakum.
	root.CompletionOptions.DisableDefaultCmd = true
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
