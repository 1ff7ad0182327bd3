package cli

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// WriteFile is how every command writes its -o, where - is standard output. Nobody sees half a file,
// and an earlier one stays unless write succeeds, so the output may be the input. It also keeps its mode.
func WriteFile(command *cobra.Command, path string, mode fs.FileMode, write func(io.Writer) error) error {
	fill := func(out io.Writer) error {
		buffered := bufio.NewWriter(out)
		return cmp.Or(write(buffered), buffered.Flush())
	}
	if path == "-" {
		return fill(command.OutOrStdout())
	}
	draft, flags := filepath.Join(filepath.Dir(path), ".oakum-"+rand.Text()), os.O_CREATE|os.O_EXCL
	earlier, err := os.Lstat(path)
	if err == nil && !earlier.Mode().IsRegular() {
		// A rename would replace a link, a pipe or a device instead of writing to it.
		draft, flags = path, os.O_CREATE|os.O_TRUNC
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|flags, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if draft == path {
		return cmp.Or(fill(file), file.Close())
	}
	defer os.Remove(draft)
	if earlier != nil {
		_ = file.Chmod(earlier.Mode().Perm()) // Some file systems have no modes.
	}
	if err := cmp.Or(fill(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// Bytes is a write for WriteFile.
func Bytes(content []byte) func(io.Writer) error {
	return func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	}
}
