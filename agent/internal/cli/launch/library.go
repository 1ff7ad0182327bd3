package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"oakum.io/oakum/agent/internal/source/process"
)

// FindLibrary returns the absolute path of one of oakum's libraries: beside the running command in
// a checkout, or where it was installed.
func FindLibrary(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot tell where oakum is installed: %w", err)
	}
	var candidates []string
	for _, directory := range []string{".", "../lib/oakum", "../lib"} {
		candidates = append(candidates, filepath.Join(filepath.Dir(self), directory, name))
	}
	return firstFile(name, candidates...)
}

func firstFile(name string, candidates ...string) (string, error) {
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
			return filepath.Abs(candidate)
		}
	}
	return "", fmt.Errorf("%s is not at %s", name, strings.Join(candidates, " or "))
}

func isPreloadSeparator(r rune) bool { return r == ':' || r == ' ' }

func findAllocator(chosen string) (string, error) {
	library, err := firstFile("the allocator", chosen)
	if chosen == "" {
		library, err = FindLibrary(process.LibraryName)
	}
	if err != nil {
		return "", fmt.Errorf("%w; `go install` builds only the command, so run `make install` in a clone of oakum, or give the library's path with --library", err)
	}
	if strings.ContainsFunc(library, isPreloadSeparator) {
		return "", fmt.Errorf("LD_PRELOAD cannot hold %q, which has a space or a colon; move or link it, and give --library", library)
	}
	return library, nil
}
