package history

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

const draftPrefix = ".draft-"

func (s *Store) path(name string) string { return filepath.Join(s.config.Directory, name) }

// After a crash, a file is either whole or a draft.
func (s *Store) putFile(e *entry, content []byte) error {
	if s.config.Directory == "" {
		e.content = bytes.Clone(content)
		return nil
	}
	draft := s.path(draftPrefix + rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, s.path(e.file))
}

func (s *Store) decodeFile(e *entry, head *heading, body any) error {
	if e.content != nil {
		return decode(bytes.NewReader(e.content), head, body)
	}
	file, err := os.Open(s.path(e.file))
	if err != nil {
		return err
	}
	defer file.Close()
	return decode(file, head, body)
}
