//go:build scripts

package scripts

import (
	"path/filepath"
	"testing"
)

func compiled(t *testing.T, arguments ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "compiled")
	mustPrint(t, "", []string{"PATH=/usr/bin"}, append([]string{"/usr/bin/cc", "-o", path}, arguments...)...)
	return path
}

func mustPrint(t *testing.T, want string, environment []string, command ...string) {
	t.Helper()
	if got := start(t, environment, command...).finish(t); got != want+"ended with <nil>" {
		t.Fatalf("%s: %.1000s", command[0], got)
	}
}

func TestPointersWithPythonsNamesAreNotCalled(t *testing.T) {
	t.Parallel()
	mustPrint(t, "", preloaded(t, library), compiled(t, "-rdynamic", "python_pointers.c"))
}

func TestAnObjectFromBeforeTheLibraryLoadedCanBeFreed(t *testing.T) {
	t.Parallel()
	host := compiled(t, compiled(t, "-shared", "-fPIC", "early_python.c", "-l:libpython3.11.so.1.0"))
	mustPrint(t, "", preloaded(t, library), host)
}

// It is a race, which one run may miss.
func TestRubyCompactsItsHeapWhileAnExtensionAllocates(t *testing.T) {
	forEachInterpreter(t, func(t *testing.T, i interpreter) {
		if !i.isRuby() {
			return
		}
		extension := compiled(t, "-shared", "-fPIC", "churn.c")
		for range 4 {
			mustPrint(t, "faults: 0\n", preloaded(t, library), string(i), i.script(t, "compaction"), extension)
		}
	})
}
