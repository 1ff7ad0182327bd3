package history

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Erase removes a store's files, and nothing else that is in its directory.
func Erase(directory string) error {
	files, err := os.ReadDir(directory)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), fileSuffix) || strings.HasPrefix(file.Name(), draftPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(directory, file.Name())))
		}
	}
	return err
}
