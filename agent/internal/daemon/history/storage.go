package history

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

const draftPrefix = ".draft-"

// A storage holds whole files by name.
type storage interface {
	put(name string, content []byte) error
	open(name string) (io.ReadCloser, error)
	remove(name string) error
}

type directory string

// After a crash, a file is either whole or a draft.
func (d directory) put(name string, content []byte) error {
	draft := d.path(draftPrefix + rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, d.path(name))
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

func (d directory) open(name string) (io.ReadCloser, error) { return os.Open(d.path(name)) }
func (d directory) remove(name string) error                { return os.Remove(d.path(name)) }
func (d directory) path(name string) string                 { return filepath.Join(string(d), name) }

type memory struct{ files sync.Map }

func (m *memory) put(name string, content []byte) error {
	m.files.Store(name, bytes.Clone(content))
	return nil
}

func (m *memory) open(name string) (io.ReadCloser, error) {
	content, found := m.files.Load(name)
	if !found {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(content.([]byte))), nil
}

func (m *memory) remove(name string) error {
	m.files.Delete(name)
	return nil
}
