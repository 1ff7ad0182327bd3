package symbolize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"path/filepath"
)

const (
	debugDirectory = "/usr/lib/debug"
	// A debug file without a build id is checksummed whole.
	maxChecksummedBytes = 256 << 20
	maxIndexedFiles     = 100_000
)

// DebugFiles holds the names of ELF files on this machine, by build id.
type DebugFiles map[string]string

// AddFile adds a debug file, or a program that has not been stripped.
func (d DebugFiles) AddFile(name string) error {
	o, err := newObject(openRegular(name))
	if err != nil {
		return err
	}
	defer o.Close()
	id := o.BuildID()
	if id == "" {
		return errors.New("it has no build id to be recognised by")
	}
	// A directory often holds a stripped program beside its debug file.
	if id = id[:min(len(id), wholeBuildIDDigits)]; d[id] == "" || o.hasDWARF() {
		d[id] = name
	}
	return nil
}

// AddDirectory adds the ELF files below a directory, whatever their names.
func (d DebugFiles) AddDirectory(directory string) error {
	top, seen := directory+"/", 0 // With the slash, a symlink to a directory is followed.
	return filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		switch seen++; {
		case seen > maxIndexedFiles:
			return fmt.Errorf("it holds more than %d files", maxIndexedFiles)
		case err != nil && name == top:
			return err
		case err == nil && !entry.IsDir():
			_ = d.AddFile(name) // Most are no ELF files.
		}
		return nil
	})
}

func (d DebugFiles) open(buildID string) *ELF {
	name := d[buildID[:min(len(buildID), wholeBuildIDDigits)]]
	if name == "" {
		return nil
	}
	o, _ := openVerified(name, buildID)
	return o
}

// openDebugFile looks where GDB does, and prefers a file with DWARF. loaded may be nil. The error is a
// server's: to find nothing is normal.
func (s *Symbolizer) openDebugFile(m Module, loaded *ELF) (*ELF, error) {
	own := s.options.DebugFiles.open(m.BuildID)
	if own != nil && own.hasDWARF() {
		return own, nil
	}
	var err error
	better := s.openLinked(m, loaded)
	if better == nil {
		better, err = s.download(m.BuildID)
	}
	if own != nil && better != nil {
		own.Close()
	}
	return cmp.Or(better, own), err
}

func (s *Symbolizer) openLinked(m Module, loaded *ELF) *ELF {
	candidates := byBuildID(m.BuildID)
	var link string
	var checksum uint32
	if loaded != nil {
		link, checksum = loaded.debugLink()
	}
	if link != "" {
		directory := path.Dir(m.Path)
		candidates = append(candidates,
			path.Join(directory, link), path.Join(directory, ".debug", link), path.Join(debugDirectory, directory, link))
	}
	return s.openFirst(candidates, func(o *ELF, name string) bool {
		return name != m.Path && m.matches(o) && (m.BuildID != "" || o.hasChecksum(checksum))
	})
}

// openSupplement returns neither a file nor an error if o needs none.
func (s *Symbolizer) openSupplement(o *ELF) (*ELF, error) {
	link, needed := o.supplementLink()
	if !needed {
		return nil, nil
	}
	if own := s.options.DebugFiles.open(link.BuildID); own != nil {
		return own, nil
	}
	name := link.Path
	if !path.IsAbs(name) {
		name = path.Join(path.Dir(o.nameInRoot), name)
	}
	// Fedora's links are relative to the target of a symlink, but always lead to this directory.
	candidates := byBuildID(link.BuildID)
	candidates = append(candidates, name, path.Join(debugDirectory, ".dwz", path.Base(name)))
	if found := s.openFirst(candidates, func(o *ELF, _ string) bool { return link.matches(o) }); found != nil {
		return found, nil
	}
	found, err := s.download(link.BuildID)
	if found == nil && err == nil {
		err = fmt.Errorf("some of its names are in the dwz file %s, which was not found", clip(link.Path))
	}
	return found, err
}

func byBuildID(id string) []string {
	if len(id) <= 2 {
		return nil
	}
	return []string{path.Join(debugDirectory, ".build-id", id[:2], id[2:]+".debug")}
}

func (s *Symbolizer) openFirst(candidates []string, fits func(o *ELF, name string) bool) *ELF {
	for _, name := range candidates {
		if o, err := s.root.openObject(name); err == nil {
			if fits(o, name) {
				return o
			}
			o.Close()
		}
	}
	return nil
}

func (s *Symbolizer) download(buildID string) (*ELF, error) {
	if s.options.Debuginfod == nil || s.serverFailure != nil {
		return nil, s.serverFailure
	}
	o, err := s.options.Debuginfod.open(buildID)
	if errors.Is(err, errNotOnServer) {
		return nil, nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		s.serverFailure = err
	}
	return o, err
}

func (o *ELF) hasChecksum(want uint32) bool {
	hash := crc32.NewIEEE()
	_, err := io.Copy(hash, io.NewSectionReader(o.file, 0, maxChecksummedBytes))
	return err == nil && hash.Sum32() == want
}
