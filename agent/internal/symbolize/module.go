package symbolize

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"strings"
)

const (
	debugDirectory = "/usr/lib/debug"
	// A debug file without a build id is checksummed whole.
	maxChecksummedBytes = 256 << 20
)

// read fills in a lookup from a module's file and its separate debug file.
func (s *Symbolizer) read(m Module, found *lookup) (err error) {
	// debug/elf and debug/dwarf are not hardened against hostile files.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is corrupt: %v", cause)
		}
	}()
	var objects []*object
	loaded, err := s.openModule(m)
	if err == nil {
		defer loaded.close()
		objects = append(objects, loaded)
	}
	if loaded == nil || !loaded.hasDWARF() {
		if debug := s.openDebugFile(m, loaded); debug != nil {
			defer debug.close()
			objects, err = append(objects, debug), nil
		}
	}
	for _, o := range objects {
		err = cmp.Or(err, o.findSymbols(found))
		if s.options.DebugInfo && o.hasDWARF() {
			err = cmp.Or(err, o.findSources(found))
		}
	}
	return err
}

func (s *Symbolizer) openModule(m Module) (*object, error) {
	o, err := newObject(s.root.open(m.Path))
	if err == nil {
		if m.matches(o) {
			return o, nil
		}
		o.close()
		err = errors.New("it has been replaced since the process loaded it: the build ids differ")
	}
	if s.options.Executable != "" && m.BuildID != "" {
		if o, openErr := newObject(openRegular(s.options.Executable)); openErr == nil {
			if m.matches(o) {
				return o, nil
			}
			o.close()
		}
	}
	return nil, err
}

// The segment holds at most 32 bytes of a build id.
func (m Module) matches(o *object) bool {
	const wholeField = 64
	id := o.buildID()
	return m.BuildID == "" || id == m.BuildID || len(m.BuildID) == wholeField && strings.HasPrefix(id, m.BuildID)
}

// openDebugFile looks where GDB does. loaded may be nil.
func (s *Symbolizer) openDebugFile(m Module, loaded *object) *object {
	var candidates []string
	if len(m.BuildID) > 2 {
		candidates = append(candidates, path.Join(debugDirectory, ".build-id", m.BuildID[:2], m.BuildID[2:]+".debug"))
	}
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
	for _, candidate := range candidates {
		o, err := newObject(s.root.open(candidate))
		if err != nil {
			continue
		}
		if candidate != m.Path && m.matches(o) && (m.BuildID != "" || o.hasChecksum(checksum)) {
			return o
		}
		o.close()
	}
	return nil
}

func (o *object) hasChecksum(want uint32) bool {
	hash := crc32.NewIEEE()
	_, err := io.Copy(hash, io.NewSectionReader(o.file, 0, maxChecksummedBytes))
	return err == nil && hash.Sum32() == want
}
