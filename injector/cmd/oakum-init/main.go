// Command oakum-init is what the injected init containers run. It is static and needs no shell, so it runs
// in any image.
// Imports: injector/internal/preload.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"oakum.io/oakum/injector/internal/preload"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "oakum-init:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	libraryDir := filepath.Dir(self)
	switch {
	case len(arguments) == 2 && arguments[0] == "install":
		return preload.Install(libraryDir, arguments[1])
	case len(arguments) == 2 && arguments[0] == "inspect":
		return preload.Link(arguments[1], libraryDir, os.Getenv("LD_PRELOAD"))
	}
	return errors.New("usage: oakum-init install DIRECTORY | oakum-init inspect LINK")
}
