// Command oakum runs programs under the allocator, reports on them, and is the node agent.
// Imports: cli/local.
package main

import (
	"fmt"
	"os"

	"oakum.io/oakum/agent/internal/cli/local"
)

// version is set by the linker.
var version = "unknown"

func main() {
	if err := local.NewRoot(version).Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "oakum:", err)
		os.Exit(local.ExitStatus(err))
	}
}
