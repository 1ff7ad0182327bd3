package symbolize

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	maxDWARFBytes = 1 << 30 // uncompressed
	maxOriginHops = 8
)

func (o *object) hasDWARF() bool {
	section := o.Section(".debug_info")
	return section != nil && section.Type != elf.SHT_NOBITS
}

// loadDWARF reads only the sections that name code, and only if they fit the limit.
func (o *object) loadDWARF() (*dwarf.Data, error) {
	version5 := []string{"addr", "line_str", "str_offsets", "rnglists"}
	sections := map[string]*elf.Section{}
	var total uint64
	for _, name := range append([]string{"abbrev", "info", "line", "ranges", "str"}, version5...) {
		if section := o.Section(".debug_" + name); section != nil && section.Type != elf.SHT_NOBITS {
			sections[name] = section
			total += min(section.Size, maxDWARFBytes+1)
		}
	}
	if total > maxDWARFBytes {
		return nil, fmt.Errorf("it is over the limit of %d bytes", maxDWARFBytes)
	}
	raw := map[string][]byte{}
	for name, section := range sections {
		var err error
		if raw[name], err = section.Data(); err != nil {
			return nil, err
		}
	}
	data, err := dwarf.New(raw["abbrev"], nil, nil, raw["info"], raw["line"], nil, raw["ranges"], raw["str"])
	for _, name := range version5 {
		if err == nil {
			err = data.AddSection(".debug_"+name, raw[name])
		}
	}
	return data, err
}

func (o *object) findSources(found *lookup) error {
	data, err := o.loadDWARF()
	if err == nil {
		err = sourceFinder{data, found, time.Now().Add(maxTimeForOneTable)}.walkUnits()
	}
	if err != nil {
		clear(found.sources) // Half a chain of inlined calls would pair names with the wrong lines.
		return fmt.Errorf("its debug information is unusable: %w", err)
	}
	return nil
}

type sourceFinder struct {
	data     *dwarf.Data
	found    *lookup
	deadline time.Time
}

func (f sourceFinder) walkUnits() error {
	entries := f.data.Reader()
	var files []*dwarf.LineFile
	var lines *dwarf.LineReader
	for {
		entry, err := entries.Next()
		if err != nil {
			return err
		}
		if time.Now().After(f.deadline) {
			return errTooSlow
		}
		if entry == nil {
			return f.addLines(lines)
		}
		switch entry.Tag {
		case dwarf.TagCompileUnit, dwarf.TagSkeletonUnit, dwarf.TagPartialUnit, dwarf.TagTypeUnit:
			if err := f.addLines(lines); err != nil {
				return err
			}
			files, lines = nil, nil
			if len(f.covered(entry)) == 0 {
				entries.SkipChildren()
			} else if lines, err = f.data.LineReader(entry); err != nil {
				return err
			} else if lines != nil {
				files = lines.Files()
			}
		case dwarf.TagSubprogram, dwarf.TagInlinedSubroutine:
			f.addFunction(entry, files)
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
func (f sourceFinder) addFunction(entry *dwarf.Entry, files []*dwarf.LineFile) {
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
	}
}

// name follows an entry to the declaration that carries its name, and prefers the mangled one.
func (f sourceFinder) name(entry *dwarf.Entry) string {
	var plain string
	for range maxOriginHops {
		if linkage, _ := entry.Val(dwarf.AttrLinkageName).(string); isMangled(linkage) {
			return linkage
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		plain = cmp.Or(plain, name)
		origin, ok := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			if origin, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset); !ok {
				break
			}
		}
		reader := f.data.Reader()
		reader.Seek(origin)
		if entry, _ = reader.Next(); entry == nil {
			break
		}
	}
	return plain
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
