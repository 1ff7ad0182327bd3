package unwind

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"oakum.io/oakum/agent/internal/symbolize"
)

// The memory that a hostile table takes is about twelve times its size, and the time that one function's
// rules take grows with the square of theirs.
const (
	maxTableBytes = 8 << 20 // for one process
	maxRuleBytes  = 1024
	maxSteps      = 4096
)

// A file is an ELF file, with as much as could be read of it.
type file struct {
	object    *symbolize.ELF
	buildID   string
	functions frame.FrameDescriptionEntries
}

// code is a file at its place in memory.
type code struct {
	*file
	bias    uint64
	segment *elf.Prog
}

func openFile(root, path string, budget *int) (f *file) {
	f = new(file)
	// Neither debug/elf nor the table's parser is hardened against hostile files.
	defer func() { _ = recover() }()
	var err error
	if f.object, err = symbolize.OpenELF(root, path); err != nil {
		return f
	}
	f.buildID = f.object.BuildID()
	section := f.object.Section(".eh_frame")
	if section == nil || section.Flags&elf.SHF_COMPRESSED != 0 || section.Size > uint64(*budget) {
		return f
	}
	*budget -= int(section.Size)
	table := make([]byte, section.Size)
	if _, err := io.ReadFull(section.Open(), table); err == nil {
		f.functions, _ = frame.Parse(table, binary.LittleEndian, 0, wordBytes, section.Addr)
		slices.SortFunc(f.functions, func(a, b *frame.FrameDescriptionEntry) int { return cmp.Compare(a.Begin(), b.Begin()) })
	}
	return f
}

func (f *file) close() {
	if f.object != nil {
		f.object.Close()
	}
}

func (f *file) mappedAt(start, offset uint64) *code {
	c := &code{file: f, bias: start - offset}
	if f.object == nil {
		return c
	}
	for _, segment := range f.object.Progs {
		firstPage := segment.Off &^ uint64(os.Getpagesize()-1)
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && firstPage <= offset && offset < segment.Off+segment.Filesz {
			c.bias, c.segment = start-offset+segment.Off-segment.Vaddr, segment
		}
	}
	return c
}

// stepAt takes an address in the file, and returns nil if no table covers it.
func (f *file) stepAt(address uint64) (found *step) {
	function, err := f.functions.FDEForPC(address)
	if err != nil {
		return nil
	}
	found = new(step) // It leads nowhere, unless the rules can be read.
	defer func() { _ = recover() }()
	if len(function.CIE.InitialInstructions) <= maxRuleBytes/16 && len(function.Instructions) <= maxRuleBytes {
		rules := function.EstablishFrame(address)
		*found = step{rules.CFA, rules.Regs[rules.RetAddrReg], rules.Regs[basePointer]}
	}
	return found
}

// followsCall knows the two calls that lead into another library: through the PLT and through the GOT.
func (c *code) followsCall(address uint64) bool {
	var before [6]byte
	if c.segment == nil {
		return false
	}
	_, err := c.segment.ReadAt(before[:], int64(address-c.bias-c.segment.Vaddr)-int64(len(before)))
	return err == nil && (before[1] == 0xe8 || before[0] == 0xff && before[1] == 0x15)
}
