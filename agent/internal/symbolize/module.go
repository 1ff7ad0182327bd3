package symbolize

import (
	"cmp"
	"errors"
	"runtime/debug"
	"strings"
)

// The segment holds at most 32 bytes of a build id.
const wholeBuildIDDigits = 64

var errNoFile = errors.New("no debug file has its build id")

// read fills in a lookup from a module's file and its separate debug file.
func (s *Symbolizer) read(m Module, found *lookup) (err error) {
	defer blameCorruption(&err)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // A mapped file can be cut short.
	var objects []*ELF
	loaded, err := s.openModule(m)
	if err == nil {
		defer loaded.Close()
		objects = append(objects, loaded)
	}
	var serverErr error
	if loaded == nil || !loaded.hasDWARF() {
		var separate *ELF
		if separate, serverErr = s.openDebugFile(m, loaded); separate != nil {
			defer separate.Close()
			objects, err = append(objects, separate), nil
		}
	}
	if len(objects) == 0 {
		return cmp.Or(serverErr, err)
	}
	for _, o := range objects {
		err = cmp.Or(err, o.findSymbols(found))
		if s.options.DebugInfo && o.hasDWARF() {
			err = cmp.Or(err, s.findSources(o, found))
		}
	}
	return cmp.Or(err, serverErr)
}

// findSources goes on without a missing supplement: the lines are still right, but some names are unknown.
func (s *Symbolizer) findSources(o *ELF, found *lookup) error {
	supplement, missing := s.openSupplement(o)
	if supplement != nil {
		defer supplement.Close()
	}
	return cmp.Or(o.findSources(found, supplement, s.options.MaxInflatedBytes), missing)
}

func (s *Symbolizer) openModule(m Module) (*ELF, error) {
	o, err := s.root.openObject(m.Path)
	if err == nil {
		if m.matches(o) {
			return o, nil
		}
		o.Close()
		err = errors.New("it has been replaced since the process loaded it: the build ids differ")
	}
	if s.options.Executable != "" && m.BuildID != "" {
		if o, _ := openVerified(s.options.Executable, m.BuildID); o != nil {
			return o, nil
		}
	}
	return nil, err
}

func (m Module) matches(o *ELF) bool {
	id := o.BuildID()
	return m.BuildID == "" || id == m.BuildID || len(m.BuildID) == wholeBuildIDDigits && strings.HasPrefix(id, m.BuildID)
}
