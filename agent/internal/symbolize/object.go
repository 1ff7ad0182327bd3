package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

const (
	// Files in /proc that block when read claim a size of 0.
	minFileBytes = 64
	maxFileBytes = 8 << 30

	maxSections         = 512
	maxSectionNameBytes = 32 << 10
	maxNoteBytes        = 4096
	noteHeaderBytes     = 12
	noteTypeBuildID     = 3
)

// A root is the top of a process's file tree.
type root string

// OpenELF opens a regular file below rootDirectory, out of which no symlink leads.
func OpenELF(rootDirectory, path string) (*ELF, error) { return root(rootDirectory).openObject(path) }

func (r root) openObject(name string) (*ELF, error) {
	if r == "" {
		return nil, errNoFile
	}
	o, err := newObject(r.open(name))
	if err == nil {
		o.nameInRoot = name
	}
	return o, err
}

func checkRegular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() < minFileBytes || info.Size() > maxFileBytes:
		return fmt.Errorf("it has %d bytes, and the limits are %d and %d", info.Size(), minFileBytes, maxFileBytes)
	}
	return nil
}

// ELF is an open file, whose headers have passed this package's limits. Its sections have not: they may
// be of any size, or compressed.
type ELF struct {
	*elf.File
	file       *os.File
	nameInRoot string // empty for a file from elsewhere
	mapped     []byte // the whole file, once a section has been needed
}

// newObject takes the result of opening a file, and closes the file if it is of no use.
func newObject(file *os.File, err error) (*ELF, error) {
	if err != nil {
		return nil, err
	}
	parsed, err := parse(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it is not a usable ELF file: %w", err), file.Close())
	}
	return &ELF{File: parsed, file: file}, nil
}

// Close also unmaps the file.
func (o *ELF) Close() {
	if o.mapped != nil {
		_ = syscall.Munmap(o.mapped)
	}
	_ = o.file.Close()
}

func parse(file *os.File) (parsed *elf.File, err error) {
	defer blameCorruption(&err)
	if err := checkHeaders(file); err != nil {
		return nil, err
	}
	return elf.NewFile(file)
}

// blameCorruption is deferred around debug/elf and debug/dwarf, which are not hardened against hostile files.
func blameCorruption(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is corrupt: %v", cause)
	}
}

// checkHeaders bounds what elf.NewFile allocates, which is the count of sections times their names' size.
func checkHeaders(file *os.File) error {
	var header elf.Header64
	if err := readStruct(file, 0, &header); err != nil {
		return err
	}
	switch {
	case !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG+"\x02\x01")):
		return errors.New("it lacks the magic number of 64-bit little-endian ELF")
	case header.Phnum > maxSections || header.Shnum > maxSections || header.Shnum == 0 && header.Shoff != 0 ||
		int(header.Phentsize) > binary.Size(elf.Prog64{}) || int(header.Shentsize) > binary.Size(elf.Section64{}):
		return fmt.Errorf("its headers are oversized, or number more than %d", maxSections)
	case header.Shnum == 0:
		return nil
	}
	var names elf.Section64
	if err := readStruct(file, header.Shoff+uint64(header.Shstrndx)*uint64(header.Shentsize), &names); err != nil {
		return err
	}
	if names.Size > maxSectionNameBytes || names.Flags&uint64(elf.SHF_COMPRESSED) != 0 {
		return errors.New("its section names are compressed or too long")
	}
	return nil
}

func readStruct(file *os.File, offset uint64, into any) error {
	return binary.Read(io.NewSectionReader(file, int64(offset), int64(binary.Size(into))), binary.LittleEndian, into)
}

// head returns the first bytes of a section as they are in the file.
func (o *ELF) head(offset, size uint64) []byte {
	raw := make([]byte, min(size, maxNoteBytes))
	n, _ := o.file.ReadAt(raw, int64(offset))
	return raw[:n]
}

// BuildID returns the file's build id in hexadecimal, or "".
func (o *ELF) BuildID() string {
	for _, section := range o.Sections {
		if section.Type == elf.SHT_NOTE {
			if id := findBuildID(o.head(section.Offset, section.FileSize)); id != "" {
				return id
			}
		}
	}
	for _, segment := range o.Progs {
		if segment.Type == elf.PT_NOTE {
			if id := findBuildID(o.head(segment.Off, segment.Filesz)); id != "" {
				return id
			}
		}
	}
	return ""
}

func findBuildID(notes []byte) string {
	for len(notes) >= noteHeaderBytes {
		nameBytes, valueBytes := int(binary.LittleEndian.Uint32(notes)), int(binary.LittleEndian.Uint32(notes[4:]))
		value := noteHeaderBytes + alignTo4(nameBytes)
		if value+valueBytes > len(notes) {
			break
		}
		if binary.LittleEndian.Uint32(notes[8:]) == noteTypeBuildID && string(notes[noteHeaderBytes:value]) == "GNU\x00" {
			return hex.EncodeToString(notes[value:][:valueBytes])
		}
		notes = notes[min(value+alignTo4(valueBytes), len(notes)):]
	}
	return ""
}

// debugLink returns the name and checksum of the file's separate debug file, if it has one.
func (o *ELF) debugLink() (name string, checksum uint32) {
	section := o.Section(".gnu_debuglink")
	if section == nil {
		return "", 0
	}
	raw := o.head(section.Offset, section.FileSize)
	end := bytes.IndexByte(raw, 0)
	if end <= 0 || alignTo4(end+1)+4 > len(raw) {
		return "", 0
	}
	return string(raw[:end]), binary.LittleEndian.Uint32(raw[alignTo4(end+1):])
}

// supplementLink returns the name and build id of the file to which dwz moved shared DWARF, if it did.
func (o *ELF) supplementLink() (link Module, found bool) {
	section := o.Section(".gnu_debugaltlink")
	if section == nil {
		return Module{}, false
	}
	name, id, _ := bytes.Cut(o.head(section.Offset, section.FileSize), []byte{0})
	return Module{string(name), hex.EncodeToString(id)}, len(id) > 0
}

func alignTo4(n int) int { return (n + 3) &^ 3 }
