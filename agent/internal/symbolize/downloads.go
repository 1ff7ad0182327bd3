package symbolize

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	maxCacheEntries = 4096
	// A server may be sent a file that it lacked, so it is asked again after this long.
	missingFor = 10 * time.Minute
)

// A downloadCache is a directory of files named by build id; an empty one records that no server had
// it. Only servers' files enter, so no process can plant names in it. Several processes may share it.
type downloadCache struct {
	directory string
	maxBytes  int64
}

// recall returns neither a file nor an error if the servers should be asked.
func (c downloadCache) recall(buildID string) (*ELF, error) {
	name := filepath.Join(c.directory, buildID)
	if info, err := os.Stat(name); err == nil && info.Size() == 0 && time.Since(info.ModTime()) < missingFor {
		return nil, errNotOnServer
	}
	o, _ := openVerified(name, buildID) // A damaged file is fetched again.
	if o != nil {
		_ = os.Chtimes(name, time.Time{}, time.Now())
	}
	return o, nil
}

func (c downloadCache) noteMissing(buildID string) {
	if c.makeRoom(0) == nil {
		_ = os.WriteFile(filepath.Join(c.directory, buildID), nil, 0o600) // At worst they are asked again.
	}
}

// store keeps what fill writes, which is at most size bytes, if it has the build id.
func (c downloadCache) store(buildID string, size int64, fill func(io.Writer) error) (*ELF, error) {
	if err := c.makeRoom(size); err != nil {
		return nil, err
	}
	partial, err := os.CreateTemp(c.directory, "partial-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	if err := errors.Join(fill(partial), partial.Close()); err != nil {
		return nil, err
	}
	o, err := openVerified(partial.Name(), buildID)
	if err == nil {
		_ = os.Rename(partial.Name(), filepath.Join(c.directory, buildID)) // It is open, and serves this once.
	}
	return o, err
}

// makeRoom removes the files that were used longest ago.
func (c downloadCache) makeRoom(size int64) error {
	if err := os.MkdirAll(c.directory, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(c.directory)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, file := range files {
		if size += file.Size(); size > c.maxBytes || i+1 >= maxCacheEntries {
			_ = os.Remove(filepath.Join(c.directory, file.Name())) // Another process may have been first.
		}
	}
	return err
}

func openVerified(name, buildID string) (*ELF, error) {
	o, err := newObject(openRegular(name))
	if err == nil && !(Module{BuildID: buildID}).matches(o) {
		o.Close()
		return nil, errors.New("the file has another build id")
	}
	return o, err
}
