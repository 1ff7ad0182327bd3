package symbolize

import (
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"slices"
)

const (
	maxLocations = 256
	// DW_OP_reg0 is rax on x86-64 and x0 on AArch64.
	opResultRegister = 0x50

	// The kinds of DWARF 5 entry that need no other section.
	entryOffsetPair  = 4
	entryBaseAddress = 6
	entryStartEnd    = 7
	entryStartLength = 8
)

// locationLists says where one unit's variables are kept, which debug/dwarf does not read.
type locationLists struct {
	section  []byte
	version5 bool
	base     uint64
}

// locationLists leaves a compressed section alone: types are not worth the memory to inflate it.
func (o *ELF) locationLists(unit *dwarf.Entry, version5 bool) locationLists {
	lists, section := locationLists{version5: version5}, o.debugSection("loc")
	if version5 {
		section = o.debugSection("loclists")
	}
	if section != nil && section.Flags&elf.SHF_COMPRESSED == 0 {
		lists.section, _ = o.contents(section)
	}
	lists.base, _ = unit.Val(dwarf.AttrLowpc).(uint64)
	return lists
}

// inResultRegister returns, sorted, the addresses at which a variable comes to be in that register.
func (l locationLists) inResultRegister(variable *dwarf.Entry) (starts []uint64) {
	field := variable.AttrField(dwarf.AttrLocation)
	if field == nil || field.Class != dwarf.ClassLocListPtr {
		return nil
	}
	offset, _ := field.Val.(int64)
	list := locationReader{rest: l.section[min(uint64(offset), uint64(len(l.section))):], base: l.base}
	next := list.nextVersion4
	if l.version5 {
		next = list.nextVersion5
	}
	for i := 0; i < maxLocations && len(list.rest) > 0; i++ {
		if start, expression := next(); len(expression) == 1 && expression[0] == opResultRegister {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts
}

// A locationReader has nothing left once the list ends or makes no sense.
type locationReader struct {
	rest []byte
	base uint64
}

func (r *locationReader) nextVersion4() (start uint64, expression []byte) {
	switch start, end := r.fixed(8), r.fixed(8); {
	case start == 0 && end == 0:
		r.rest = nil
	case start == ^uint64(0):
		r.base = end
	default:
		return r.base + start, r.take(r.fixed(2))
	}
	return 0, nil
}

func (r *locationReader) nextVersion5() (start uint64, expression []byte) {
	switch r.fixed(1) {
	case entryBaseAddress:
		r.base = r.fixed(8)
		return 0, nil
	case entryOffsetPair:
		start = r.base + r.varint()
		r.varint()
	case entryStartEnd:
		start = r.fixed(8)
		r.fixed(8)
	case entryStartLength:
		start = r.fixed(8)
		r.varint()
	default:
		r.rest = nil
	}
	return start, r.take(r.varint())
}

func (r *locationReader) take(size uint64) (taken []byte) {
	if size > uint64(len(r.rest)) {
		r.rest = nil
		return nil
	}
	taken, r.rest = r.rest[:size], r.rest[size:]
	return taken
}

func (r *locationReader) fixed(size uint64) uint64 {
	var word [8]byte
	copy(word[:], r.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (r *locationReader) varint() uint64 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 {
		size = len(r.rest)
	}
	r.rest = r.rest[size:]
	return value
}
