package lifetime

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
)

// A model's file is a fileHeader, the vocabulary with a newline between its words, the weights as
// float32 in the order of network.all, and the CRC-32 of all that. Numbers are little-endian.
const (
	fileMagic = "\x7fOAKUMLM"
	// The version also stands for the way that stacks are turned into tokens.
	fileVersion = 1
	// MaxFileBytes is what a ConfigMap holds.
	MaxFileBytes = 1 << 20
	// This bounds the time of one prediction.
	maxLayerSize = 128

	weightBytes, checksumBytes = 4, 4
)

// Every error of Decode wraps one of these.
var (
	ErrNotAModel    = errors.New("it is not a model; make one with 'oakum train'")
	ErrTruncated    = errors.New("the model is truncated")
	ErrCorrupt      = errors.New("the model is corrupt")
	ErrTooLarge     = errors.New("it is larger than 1 MiB, which no model is")
	ErrNewerVersion = errors.New("the model is from a newer oakum")
)

type fileHeader struct {
	Magic                     [len(fileMagic)]byte
	Version, VocabularyBytes  uint32
	Tokens, Embedding, Hidden uint32
}

// Encode returns the model's file.
func (m *Model) Encode() []byte {
	words, n := strings.Join(m.vocabulary.words, "\n"), m.network
	raw, _ := binary.Append(nil, binary.LittleEndian, fileHeader{
		[len(fileMagic)]byte([]byte(fileMagic)), fileVersion, uint32(len(words)), uint32(n.tokens), uint32(n.embedding), uint32(n.hidden),
	})
	raw = append(raw, words...)
	for _, weight := range n.all {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(float32(weight)))
	}
	return binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
}

// Load reads a model's file. Its errors name the path.
func Load(path string) (*Model, error) {
	// Opening a FIFO must not wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if status, err := file.Stat(); err != nil || !status.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	raw, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	model, err := Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// Decode undoes Encode.
func Decode(raw []byte) (*Model, error) {
	header, err := decodeHeader(raw)
	if err != nil {
		return nil, err
	}
	s := shape{int(header.Tokens), int(header.Embedding), int(header.Hidden)}
	wordsStart := binary.Size(header)
	weightsStart := wordsStart + int(header.VocabularyBytes)
	end := weightsStart + weightBytes*s.weightCount()
	switch {
	case len(raw) < end+checksumBytes:
		return nil, fmt.Errorf("%w: it has %d of its %d bytes", ErrTruncated, len(raw), end+checksumBytes)
	case len(raw) > end+checksumBytes:
		return nil, fmt.Errorf("%w: it goes on after its end", ErrCorrupt)
	case crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:]):
		return nil, fmt.Errorf("%w: it does not match its checksum", ErrCorrupt)
	case bytes.Count(raw[wordsStart:weightsStart], []byte("\n"))+2 != s.tokens:
		return nil, fmt.Errorf("%w: its vocabulary does not have the %d tokens that it claims", ErrCorrupt, s.tokens)
	}
	model := &Model{newVocabulary(strings.Split(string(raw[wordsStart:weightsStart]), "\n")), newNetwork(s)}
	for i := range model.network.all {
		weight := float64(math.Float32frombits(binary.LittleEndian.Uint32(raw[weightsStart+weightBytes*i:])))
		if math.IsNaN(weight) || math.IsInf(weight, 0) {
			return nil, fmt.Errorf("%w: a weight is %g", ErrCorrupt, weight)
		}
		model.network.all[i] = weight
	}
	return model, nil
}

func decodeHeader(raw []byte) (header fileHeader, err error) {
	_, err = binary.Decode(raw, binary.LittleEndian, &header)
	switch {
	case !bytes.HasPrefix([]byte(fileMagic), raw[:min(len(raw), len(fileMagic))]):
		return header, ErrNotAModel
	case err != nil:
		return header, fmt.Errorf("%w: it has %d bytes", ErrTruncated, len(raw))
	case header.Version > fileVersion:
		return header, fmt.Errorf("%w: it has version %d and this one reads version %d; upgrade oakum, or train again",
			ErrNewerVersion, header.Version, fileVersion)
	case len(raw) > MaxFileBytes:
		return header, ErrTooLarge
	case min(header.Version, header.Embedding, header.Hidden) == 0, max(header.Embedding, header.Hidden) > maxLayerSize:
		return header, fmt.Errorf("%w: it claims version %d and layers of %d and %d", ErrCorrupt, header.Version, header.Embedding, header.Hidden)
	}
	return header, nil
}
