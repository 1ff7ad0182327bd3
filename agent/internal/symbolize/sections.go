package symbolize

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
)

const (
	maxDWARFBytes = 1 << 30 // uncompressed
	maxUnits      = 1 << 18
	// Compilers' DWARF inflates to about four times its size. Up to bombBytes, any ratio is let through.
	bombRatio = 100
	bombBytes = 16 << 20
)

var (
	errZeros = errors.New("it is mostly zeros")

	// The sections that name code, without ".debug_".
	version5Sections = []string{"addr", "line_str", "str_offsets", "rnglists"}
	dwarfSections    = append([]string{"abbrev", "info", "line", "ranges", "str"}, version5Sections...)
)

// sharedDWARF is what dwz moved out of several debug files into one supplement.
type sharedDWARF struct {
	data    *dwarf.Data // nil if only strings were moved
	strings []byte
}

func (s sharedDWARF) text(offset uint64) string {
	rest := s.strings[min(offset, uint64(len(s.strings))):]
	text, _, _ := bytes.Cut(rest[:min(len(rest), maxNameBytes)], []byte{0})
	return string(text)
}

func (o *ELF) hasDWARF() bool { return o.debugSection("info") != nil }

func (o *ELF) debugSection(name string) *elf.Section {
	if section := o.Section(".debug_" + name); section != nil && section.Type != elf.SHT_NOBITS {
		return section
	}
	return nil
}

// loadDWARF returns data that is valid until the objects are closed. supplement may be nil.
func loadDWARF(o, supplement *ELF, maxInflatedBytes uint64) (data *dwarf.Data, shared sharedDWARF, err error) {
	if err := checkSizes(maxInflatedBytes, o, supplement); err != nil {
		return nil, shared, err
	}
	if data, _, err = o.parseDWARF(); err == nil && supplement != nil {
		shared.data, shared.strings, err = supplement.parseDWARF()
	}
	if data == nil && err == nil {
		err = errors.New("it is empty")
	}
	return data, shared, err
}

// checkSizes judges by the headers alone, before anything is read.
func checkSizes(maxInflatedBytes uint64, objects ...*ELF) error {
	var total, deflated, inflated uint64
	for _, o := range objects {
		for _, name := range dwarfSections {
			if o == nil || o.debugSection(name) == nil {
				continue
			}
			section := o.debugSection(name)
			size := min(section.Size, maxDWARFBytes+1)
			if total += size; section.Flags&elf.SHF_COMPRESSED != 0 {
				deflated, inflated = deflated+min(section.FileSize, size), inflated+size
			}
		}
	}
	switch {
	case total > maxDWARFBytes:
		return fmt.Errorf("it is over the limit of %d bytes", maxDWARFBytes)
	case inflated > max(bombBytes, bombRatio*deflated):
		return fmt.Errorf("it would inflate to over %d times its size", bombRatio)
	case inflated > maxInflatedBytes:
		return fmt.Errorf("it inflates to %d bytes, and the limit here is %d; `oakum symbolize` can read it", inflated, maxInflatedBytes)
	}
	return nil
}

func (o *ELF) parseDWARF() (data *dwarf.Data, strings []byte, err error) {
	raw := map[string][]byte{}
	for _, name := range dwarfSections {
		if section := o.debugSection(name); section != nil {
			if raw[name], err = o.contents(section); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", section.Name, err)
			}
		}
	}
	if err := checkUnits(raw["info"]); err != nil || len(raw["info"]) == 0 {
		return nil, raw["str"], err
	}
	data, err = dwarf.New(raw["abbrev"], nil, nil, raw["info"], raw["line"], nil, raw["ranges"], raw["str"])
	for _, name := range version5Sections {
		if err == nil {
			err = data.AddSection(".debug_"+name, raw[name])
		}
	}
	return data, raw["str"], err
}

// contents maps a section that is not compressed, so that only the units in question are ever read,
// into pages that the kernel can take back.
func (o *ELF) contents(section *elf.Section) ([]byte, error) {
	if section.Flags&elf.SHF_COMPRESSED != 0 {
		raw := make([]byte, section.Size)
		_, err := io.ReadFull(section.Open(), raw)
		return raw, err
	}
	if o.mapped == nil {
		info, err := o.file.Stat()
		if err == nil {
			o.mapped, err = syscall.Mmap(int(o.file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
		}
		if err != nil {
			return nil, err
		}
	}
	rest := o.mapped[min(section.Offset, uint64(len(o.mapped))):]
	if section.FileSize > uint64(len(rest)) {
		return nil, errors.New("it ends outside the file")
	}
	return rest[:section.FileSize], nil
}

// checkUnits bounds dwarf.New, which steps through a hole four bytes at a time, and allocates for each unit.
func checkUnits(info []byte) error {
	const lengthBytes, longLengthMark, longLengthBytes = 4, 0xffffffff, 12
	for count := 0; len(info) >= longLengthBytes; count++ {
		length, header := uint64(binary.LittleEndian.Uint32(info)), lengthBytes
		if length == longLengthMark {
			length, header = binary.LittleEndian.Uint64(info[lengthBytes:]), longLengthBytes
		}
		switch {
		case count < maxUnits:
			info = info[header:][min(length, uint64(len(info)-header)):]
		case length == 0:
			return errZeros
		default:
			return fmt.Errorf("it has more than %d units", maxUnits)
		}
	}
	return nil
}
