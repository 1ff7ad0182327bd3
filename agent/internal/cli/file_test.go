package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAnOutputFileIsWholeOrAsItWas(t *testing.T) {
	dir, command := t.TempDir(), &cobra.Command{}
	path, link := filepath.Join(dir, "out"), filepath.Join(dir, "link")
	expect := func(err error, content string, mode os.FileMode) {
		t.Helper()
		got, readErr := os.ReadFile(path)
		info, statErr := os.Stat(path)
		drafts, _ := filepath.Glob(filepath.Join(dir, ".*"))
		if err = errors.Join(err, readErr, statErr); err != nil || string(got) != content || info.Mode() != mode || len(drafts) > 0 {
			t.Fatalf("got %q in %v, and the drafts %v: %v", got, info, drafts, err)
		}
	}
	expect(WriteFile(command, path, 0o600, Bytes([]byte("first"))), "first", 0o600)
	expect(WriteFile(command, path, 0o666, Bytes([]byte("second"))), "second", 0o600)

	failure := errors.New("cut short")
	err := WriteFile(command, path, 0o666, func(out io.Writer) error { return errors.Join(Bytes(make([]byte, 1<<20))(out), failure) })
	if expect(nil, "second", 0o600); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	expect(errors.Join(os.Symlink(path, link), WriteFile(command, link, 0o666, Bytes([]byte("third")))), "third", 0o600)

	for target, want := range map[string]string{"/dev/full": "no space left", dir: "is a directory", dir + "/absent/out": "absent/out: no such file"} {
		if err := WriteFile(command, target, 0o666, Bytes([]byte("x"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", target, err)
		}
	}
	var printed strings.Builder
	command.SetOut(&printed)
	if err := WriteFile(command, "-", 0o666, Bytes([]byte("x"))); err != nil || printed.String() != "x" {
		t.Errorf("printed %q: %v", &printed, err)
	}
}
