package symbolize

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	maxSections         = 512
	maxSectionNameBytes = 32 << 10
	maxNoteBytes        = 4096
	noteHeaderBytes     = 12
	noteTypeBuildID     = 3
)

// An object is an open ELF file.
type object struct {
	*elf.File
	file *os.File
}

// newObject takes the result of opening a file, and closes the file if it is of no use.
func newObject(file *os.File, err error) (*object, error) {
	if err != nil {
		return nil, err
	}
	var parsed *elf.File
	if err = checkHeaders(file); err == nil {
		parsed, err = elf.NewFile(file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it is not a usable ELF file: %w", err), file.Close())
	}
	return &object{parsed, file}, nil
}

func (o *object) close() { _ = o.file.Close() }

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
func (o *object) head(offset, size uint64) []byte {
	raw := make([]byte, min(size, maxNoteBytes))
	n, _ := o.file.ReadAt(raw, int64(offset))
	return raw[:n]
}

func (o *object) buildID() string {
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
func (o *object) debugLink() (name string, checksum uint32) {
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

func alignTo4(n int) int { return (n + 3) &^ 3 }
