package symbolize

import (
	"bufio"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
)

const (
	maxSymbolTableBytes = 128 << 20
	vtablePrefix        = "_ZTV"
)

// findSymbols names the addresses that lie inside a function or a vtable. The nearest symbol before an
// address will not do: in a stripped file that is usually some other function.
func (o *ELF) findSymbols(found *lookup) error {
	for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
		if table := o.SectionByType(kind); table != nil {
			if err := o.scanSymbols(table, found); err != nil {
				return fmt.Errorf("its symbol table is unusable: %w", err)
			}
		}
	}
	return nil
}

// scanSymbols streams the table, where elf.File.Symbols would hold every name in memory.
func (o *ELF) scanSymbols(table *elf.Section, found *lookup) error {
	if table.FileSize > maxSymbolTableBytes {
		return fmt.Errorf("it has %d bytes, and the limit is %d", table.FileSize, maxSymbolTableBytes)
	}
	if int(table.Link) >= len(o.Sections) {
		return fmt.Errorf("its names are in section %d, which does not exist", table.Link)
	}
	names := o.Sections[table.Link]
	entries := bufio.NewReaderSize(io.NewSectionReader(o.file, int64(table.Offset), int64(table.FileSize)), 64<<10)
	var entry [elf.Sym64Size]byte
	for range table.FileSize / elf.Sym64Size {
		if _, err := io.ReadFull(entries, entry[:]); err != nil {
			return err
		}
		name, section := uint64(binary.LittleEndian.Uint32(entry[:])), binary.LittleEndian.Uint16(entry[6:])
		kind := elf.ST_TYPE(entry[4])
		if kind != elf.STT_FUNC && kind != elf.STT_OBJECT || section == uint16(elf.SHN_UNDEF) || name >= names.FileSize {
			continue
		}
		start := binary.LittleEndian.Uint64(entry[8:])
		from, to := found.within(start, start+binary.LittleEndian.Uint64(entry[16:]))
		for i := from; i < to; i++ {
			if !found.named[i] {
				text, _, _ := bytes.Cut(o.head(names.Offset+name, names.FileSize-name), []byte{0})
				if kind == elf.STT_OBJECT && !bytes.HasPrefix(text, []byte(vtablePrefix)) {
					break
				}
				found.symbols[i], found.named[i] = string(text), true
			}
		}
	}
	return nil
}
