package symbolize

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	maxOriginHops = 8
	// Each empty entry closes a level of nesting. A longer run is a hole in the file.
	maxEmptyEntries = 4096
)

// findSources takes the file's dwz supplement, which may be nil.
func (o *ELF) findSources(found *lookup, supplement *ELF, maxInflatedBytes uint64) error {
	f := sourceFinder{object: o, found: found, deadline: time.Now().Add(maxTimeForOneTable)}
	var err error
	if f.data, f.shared, err = loadDWARF(o, supplement, maxInflatedBytes); err == nil {
		err = f.walkUnits()
	}
	if err != nil {
		clear(found.sources) // Half a chain of inlined calls would pair names with the wrong lines.
		return fmt.Errorf("its debug information is unusable: %w", err)
	}
	return nil
}

type sourceFinder struct {
	object   *ELF
	data     *dwarf.Data
	shared   sharedDWARF
	found    *lookup
	deadline time.Time
}

func (f sourceFinder) isLate() bool { return time.Now().After(f.deadline) }

func (f sourceFinder) walkUnits() error {
	entries := f.data.Reader()
	var files []*dwarf.LineFile
	var lines *dwarf.LineReader
	var types *typeFinder // nil in a unit with no lines
	finishUnit := func() error {
		if err := f.addLines(lines); err != nil || types == nil {
			return err
		}
		return types.finish()
	}
	for empty := 0; ; {
		entry, err := entries.Next()
		if err != nil {
			return err
		}
		if f.isLate() {
			return errTooSlow
		}
		if entry == nil {
			return finishUnit()
		}
		if empty++; entry.Tag != 0 {
			empty = 0
		} else if empty > maxEmptyEntries {
			return errZeros
		}
		var places []place
		switch entry.Tag {
		case dwarf.TagCompileUnit, dwarf.TagSkeletonUnit, dwarf.TagPartialUnit, dwarf.TagTypeUnit:
			if err := finishUnit(); err != nil {
				return err
			}
			files, lines, types = nil, nil, nil
			if len(f.covered(entry)) == 0 {
				entries.SkipChildren()
			} else if lines, err = f.lineReader(entry); err != nil {
				return err
			} else if lines != nil {
				files = lines.Files()
				locations := f.object.locationLists(entry, isVersion5(lines))
				types = &typeFinder{sourceFinder: f, locations: locations, owners: map[dwarf.Offset]*owner{}}
			}
		case dwarf.TagSubprogram, dwarf.TagInlinedSubroutine:
			places = f.addFunction(entry, files)
		}
		if types != nil {
			types.visit(entry, places)
		}
	}
}

// covered returns the indices of the wanted addresses that lie in an entry's code.
func (f sourceFinder) covered(entry *dwarf.Entry) []int {
	ranges, _ := f.data.Ranges(entry)
	var indices []int
	for _, r := range ranges {
		if isDiscarded(r[0]) {
			continue
		}
		from, to := f.found.within(r[0], r[1])
		for i := from; i < to && len(indices) < len(f.found.addresses); i++ {
			indices = append(indices, i)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// Linkers move the records of code that they dropped to address 0 or 1, where they overlap real code.
func isDiscarded(start uint64) bool { return start <= 1 }

// addFunction relies on a function's entry coming before those of the calls inlined into it.
func (f sourceFinder) addFunction(entry *dwarf.Entry, files []*dwarf.LineFile) (places []place) {
	for _, i := range f.covered(entry) {
		chain := f.found.sources[i]
		if entry.Tag == dwarf.TagSubprogram {
			chain = nil
		} else if len(chain) == 0 || len(chain) == maxInlineDepth {
			continue
		} else if file, ok := entry.Val(dwarf.AttrCallFile).(int64); ok && uint64(file) < uint64(len(files)) && files[file] != nil {
			line, _ := entry.Val(dwarf.AttrCallLine).(int64)
			chain[len(chain)-1].File, chain[len(chain)-1].Line = files[file].Name, int(line)
		}
		f.found.sources[i] = append(chain, Frame{Function: f.name(entry)})
		places = append(places, place{i, len(chain)})
	}
	return places
}

// name follows an entry to the declaration that carries its name, and prefers the mangled one.
func (f sourceFinder) name(entry *dwarf.Entry) string {
	var plain string
	data := f.data
	for hops := 0; entry != nil && hops < maxOriginHops; hops++ {
		if linkage := f.text(entry, dwarf.AttrLinkageName); isMangled(linkage) {
			return linkage
		}
		plain = cmp.Or(plain, f.text(entry, dwarf.AttrName))
		data, entry = f.origin(data, entry)
	}
	return plain
}

func (f sourceFinder) origin(data *dwarf.Data, entry *dwarf.Entry) (*dwarf.Data, *dwarf.Entry) {
	return f.follow(data, cmp.Or(entry.AttrField(dwarf.AttrAbstractOrigin), entry.AttrField(dwarf.AttrSpecification)))
}

// follow returns the entry that a field of an entry in data refers to, and the data that holds it.
func (f sourceFinder) follow(data *dwarf.Data, reference *dwarf.Field) (*dwarf.Data, *dwarf.Entry) {
	if reference == nil {
		return nil, nil
	}
	offset, found := reference.Val.(dwarf.Offset)
	if shared, ok := reference.Val.(int64); ok && reference.Class == dwarf.ClassReferenceAlt {
		data, offset, found = f.shared.data, dwarf.Offset(shared), f.shared.data != nil
	}
	if !found {
		return nil, nil
	}
	reader := data.Reader()
	reader.Seek(offset)
	entry, _ := reader.Next()
	return data, entry
}

func (f sourceFinder) text(entry *dwarf.Entry, attribute dwarf.Attr) string {
	field := entry.AttrField(attribute)
	if field == nil {
		return ""
	}
	if offset, ok := field.Val.(int64); ok && field.Class == dwarf.ClassStringAlt {
		return f.shared.text(uint64(offset))
	}
	text, _ := field.Val.(string)
	return text
}

// Only DWARF 5 has a file 0.
func isVersion5(lines *dwarf.LineReader) bool {
	return len(lines.Files()) > 0 && lines.Files()[0] != nil
}

// lineReader gives whole paths. debug/dwarf cannot see a unit's directory once dwz has moved it, and
// for DWARF 5 does not put it before a relative directory.
func (f sourceFinder) lineReader(unit *dwarf.Entry) (*dwarf.LineReader, error) {
	directory := f.text(unit, dwarf.AttrCompDir)
	if field := unit.AttrField(dwarf.AttrCompDir); field != nil {
		field.Val = directory
	}
	lines, err := f.data.LineReader(unit)
	if lines == nil || !isVersion5(lines) {
		return lines, err
	}
	directory = path.Clean(clip(directory)) + "/"
	for _, file := range lines.Files() {
		if !path.IsAbs(file.Name) && !strings.HasPrefix(file.Name, directory) {
			file.Name = path.Join(directory, file.Name)
		}
	}
	return lines, err
}

// addLines gives each innermost frame its line. It reads the whole table, as LineReader.SeekPC
// assumes an order that compilers do not keep.
func (f sourceFinder) addLines(lines *dwarf.LineReader) error {
	if lines == nil {
		return nil
	}
	previous := dwarf.LineEntry{EndSequence: true}
	var row dwarf.LineEntry
	for discarded := false; ; previous = row {
		if err := lines.Next(&row); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if previous.EndSequence {
			discarded = isDiscarded(row.Address)
			continue
		}
		if discarded || previous.File == nil {
			continue
		}
		from, to := f.found.within(previous.Address, row.Address)
		for i := from; i < to; i++ {
			if len(f.found.sources[i]) == 0 {
				f.found.sources[i] = []Frame{{}}
			}
			innermost := &f.found.sources[i][len(f.found.sources[i])-1]
			innermost.File, innermost.Line = previous.File.Name, previous.Line
		}
	}
}
