// Package executable tells from an executable file whether the allocator can be preloaded into it.
// Imports: none.
package executable

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrNotELF is returned for a script, or any other file that is not an ELF program.
var ErrNotELF = errors.New("not an ELF program")

// Linux refuses to run a program with a larger header table, or a longer path to its loader.
const (
	maxHeaderTableBytes = 64 << 10
	maxLoaderPathBytes  = 4096
)

// Header is what the kernel reads of a program before starting it.
type Header struct {
	Machine elf.Machine
	Class   elf.Class
	// Loader is the dynamic loader's path. It is empty in a static program, where nothing reads
	// LD_PRELOAD, and in a 32-bit one, which is not read further.
	Loader string
	// Entry and Segments are empty in a 32-bit program.
	Entry    uint64
	Segments []elf.Prog64
}

// Static reports whether the program starts without a dynamic loader.
func (h Header) Static() bool { return h.Class == elf.ELFCLASS64 && h.Loader == "" }

// ReadHeader reads less than 70 KiB whatever the file claims, so it is safe on a pod's files.
// debug/elf is not: it loads every section header and the table of their names.
func ReadHeader(file io.ReaderAt) (Header, error) {
	var head elf.Header64
	err := decodeAt(file, 0, &head)
	if errors.Is(err, io.EOF) || (err == nil && !bytes.HasPrefix(head.Ident[:], []byte(elf.ELFMAG))) {
		return Header{}, ErrNotELF
	}
	if err != nil {
		return Header{}, fmt.Errorf("reading the ELF header: %w", err)
	}
	if elf.Data(head.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return Header{}, errors.New("a big-endian program is not supported")
	}
	header := Header{Machine: elf.Machine(head.Machine), Class: elf.Class(head.Ident[elf.EI_CLASS])}
	if header.Class != elf.ELFCLASS64 {
		return header, nil
	}
	entryBytes := binary.Size(elf.Prog64{})
	if int(head.Phentsize) != entryBytes || head.Phnum == 0 || int(head.Phnum)*entryBytes > maxHeaderTableBytes {
		return Header{}, errors.New("the table of program headers is missing or corrupt")
	}
	segments := make([]elf.Prog64, head.Phnum)
	if err := decodeAt(file, head.Phoff, segments); err != nil {
		return Header{}, fmt.Errorf("reading the program headers: %w", err)
	}
	header.Entry, header.Segments = head.Entry, segments
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			header.Loader, err = readLoader(file, segment)
			return header, err
		}
	}
	return header, nil
}

func readLoader(file io.ReaderAt, segment elf.Prog64) (string, error) {
	if segment.Filesz > maxLoaderPathBytes {
		return "", errors.New("the loader's path is too long")
	}
	path := make([]byte, segment.Filesz)
	if err := decodeAt(file, segment.Off, path); err != nil {
		return "", fmt.Errorf("reading the loader's path: %w", err)
	}
	path, _, _ = bytes.Cut(path, []byte{0})
	if len(path) == 0 {
		return "", errors.New("the loader's path is empty")
	}
	return string(path), nil
}

func decodeAt(file io.ReaderAt, offset uint64, into any) error {
	if offset > 1<<62 {
		return io.EOF
	}
	raw := make([]byte, binary.Size(into))
	if n, err := file.ReadAt(raw, int64(offset)); n < len(raw) {
		return err
	}
	_, err := binary.Decode(raw, binary.LittleEndian, into)
	return err
}
