// Package preload does the work of a pod's init containers.
// It uses no library, so that the program copied into every pod stays small.
// Imports: injector/contract.
package preload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"oakum.io/oakum/injector/contract"
)

// Names shared with injector/restore and the image.
const (
	restoreLibrary = "liboakum-restore.so"
	initProgram    = "oakum-init"
	listSuffix     = ".list"
)

// Install copies the files that a pod needs. It can run again, as it does after a node restarts.
func Install(from, to string) error {
	for _, name := range []string{contract.LibraryName, restoreLibrary, initProgram} {
		content, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := replaceFile(filepath.Join(to, name), content, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Link makes the file that a container's LD_PRELOAD names. own is the value that the container would
// have had without us. If there is none, the link leads straight to the allocator. Otherwise it
// leads to the restore library, which starts the program again with the list written beside it.
func Link(link, libraryDir, own string) error {
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	// Whatever the umask, the program may go on as another user.
	if err := os.Chmod(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	for _, stale := range []string{link, link + listSuffix} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	allocator := filepath.Join(libraryDir, contract.LibraryName)
	// An image committed from an injected container has the link itself in its list.
	own = strings.ReplaceAll(own, link, "")
	if strings.Trim(own, ": \t\r\n") == "" {
		return os.Symlink(allocator, link)
	}
	if err := replaceFile(link+listSuffix, []byte(own+":"+allocator), 0o644); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(libraryDir, restoreLibrary), link)
}

// replaceFile renames, because writing in place would corrupt a library that is mapped.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	temporary := path + ".new"
	if err := errors.Join(os.WriteFile(temporary, content, mode), os.Chmod(temporary, mode)); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(temporary, path)
}
