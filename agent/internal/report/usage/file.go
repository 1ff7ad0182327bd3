package usage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A saved profile is a fileHeader and then the body that codec.go lays out.
const (
	savedMagic   = "\x7fOAKUMUP"
	savedVersion = 1
	// MaxFileBytes limits both a saved profile and a process's own usage file.
	MaxFileBytes = abi.MaxUsageFileBytes
)

type fileHeader struct {
	Magic     [len(savedMagic)]byte
	Version   uint32
	CRC32     uint32 // IEEE, of the body
	BodyBytes uint64
}

var errForeign = errors.New("it is not a usage profile; those come from 'oakum usage -o' or from a program run with OAKUM_USAGE_FILE")

// Save writes a profile that Build or Open returned. Reading it needs no other file.
func (p *Profile) Save(out io.Writer) error {
	body, err := p.encode()
	if err != nil {
		return err
	}
	header := fileHeader{[len(savedMagic)]byte([]byte(savedMagic)), savedVersion, crc32.ChecksumIEEE(body), uint64(len(body))}
	if binary.Size(header)+len(body) > MaxFileBytes {
		return fmt.Errorf("the profile would be over the limit of %d bytes", MaxFileBytes)
	}
	if err := binary.Write(out, binary.LittleEndian, header); err != nil {
		return err
	}
	_, err = out.Write(body)
	return err
}

// Open reads a saved profile, or the file that a process wrote to OAKUM_USAGE_FILE. The frames of
// that are named from the programs on this machine.
func Open(path string) (*Profile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	profile, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return profile, nil
}

func read(file *os.File) (*Profile, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, errors.New("it is a directory, not a usage profile")
	}
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(file, int64(len(savedMagic)))); err != nil {
		return nil, err
	}
	isRaw := abi.IsUsageFile(data.Bytes())
	if !isRaw && data.String() != savedMagic {
		return Decode(data.Bytes())
	}
	if info.Size() <= MaxFileBytes { // A pipe claims to be empty.
		data.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := data.ReadFrom(io.LimitReader(file, MaxFileBytes)); err != nil {
			return nil, err
		}
	}
	if max(info.Size(), int64(data.Len())) > MaxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxFileBytes)
	}
	if isRaw {
		return decodeRaw(data.Bytes())
	}
	return Decode(data.Bytes())
}

func decodeRaw(data []byte) (*Profile, error) {
	usage, snapshot, err := abi.DecodeUsageFile(data)
	if err != nil {
		return nil, err
	}
	servers, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return nil, err
	}
	process := Process{Usage: usage, Snapshot: snapshot}
	if snapshot != nil {
		process.Leaks = analyze.Leaks(snapshot)
	}
	process.Name(symbolize.New("/", symbolize.Options{DebugInfo: true, Debuginfod: servers}).Name, report.Full)
	return Build(process), nil
}

// Decode reads what Save wrote.
func Decode(data []byte) (*Profile, error) {
	if len(data) == 0 {
		return nil, errors.New("it is empty, so it is not a usage profile")
	}
	if start := data[:min(len(data), len(savedMagic))]; string(start) != savedMagic[:len(start)] {
		return nil, errForeign
	}
	var header fileHeader
	headerBytes, err := binary.Decode(data, binary.LittleEndian, &header)
	if err != nil {
		return nil, fmt.Errorf("the profile is truncated: it has only %d bytes", len(data))
	}
	body := data[headerBytes:]
	switch {
	case header.Version > savedVersion:
		return nil, fmt.Errorf("the profile has version %d and this oakum reads version %d; upgrade oakum", header.Version, savedVersion)
	case header.BodyBytes > uint64(len(body)):
		return nil, fmt.Errorf("the profile is truncated: its body has %d of %d bytes", len(body), header.BodyBytes)
	case header.Version == 0 || header.BodyBytes < uint64(len(body)) || header.CRC32 != crc32.ChecksumIEEE(body):
		return nil, errors.New("the profile is corrupt: it does not match its header and checksum")
	}
	profile, err := decodeBody(body)
	if err != nil {
		return nil, fmt.Errorf("the profile is corrupt: %w", err)
	}
	profile.countTypes()
	profile.judge()
	return profile, nil
}
