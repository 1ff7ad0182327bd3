package scan

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A file is the line "oakum-snapshot VERSION", then one gzip stream: a heading, which is one line of JSON,
// and the heap's graph as the process saved it (allocator/abi/snapshot.h). New fields of the heading
// need no new version.
const (
	firstLine   = "oakum-snapshot %d\n"
	fileVersion = 1

	maxHeadingBytes = 64 << 20
	// MaxGraphBytes allows for some 260 million pointers.
	MaxGraphBytes = 4 << 30
)

// Every error of Mark wraps one of these, or else comes from the reader.
var (
	ErrForeign      = errors.New("it is not a snapshot from 'oakum snapshot'")
	ErrTruncated    = errors.New("the snapshot is truncated; copy it again")
	ErrCorrupt      = errors.New("the snapshot is corrupt")
	ErrNewerVersion = errors.New("the snapshot is from a newer oakum")
	ErrTooLarge     = errors.New("the snapshot is too large")
)

type heading struct {
	GraphBytes int64  `json:"graph_bytes"`
	Segment    []byte `json:"segment"`
	// Stacks are those of the segment's sites, named where the program's files were at hand.
	Stacks   [][]symbolize.Frame `json:"stacks"`
	Problems map[string]string   `json:"symbol_problems,omitempty"` // by module
}

// IsGraph reports whether a file is the graph that a process saved on this request.
func IsGraph(file io.ReaderAt, requestID uint64) bool {
	var header SavedHeader
	err := binary.Read(io.NewSectionReader(file, 0, int64(binary.Size(header))), binary.LittleEndian, &header)
	return err == nil && header.Magic == SavedMagic && header.RequestID == requestID
}

// Save joins a process's stats, the names of its sites and its graph into a file that needs nothing else.
func Save(out io.Writer, segment io.ReaderAt, graph *io.SectionReader, names symbolize.Namer) error {
	if err := checkGraphBytes(graph.Size()); err != nil {
		return err
	}
	head, err := newHeading(segment, names)
	if err != nil {
		return err
	}
	head.GraphBytes = graph.Size()
	line, err := json.Marshal(head)
	if err != nil {
		return err
	}
	if len(line) >= maxHeadingBytes {
		return fmt.Errorf("%w: its sites' names take over %d MiB", ErrTooLarge, maxHeadingBytes>>20)
	}
	if _, err := fmt.Fprintf(out, firstLine, fileVersion); err != nil {
		return err
	}
	packer, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // The level is a valid one.
	if _, err := packer.Write(append(line, '\n')); err != nil {
		return err
	}
	if _, err := io.CopyN(packer, graph, graph.Size()); errors.Is(err, io.EOF) {
		return errors.New("the process cut the snapshot short; try again")
	} else if err != nil {
		return fmt.Errorf("copying the snapshot: %w", err)
	}
	return packer.Close()
}

func newHeading(segment io.ReaderAt, names symbolize.Namer) (*heading, error) {
	raw, snapshot, err := abi.Copy(segment)
	if err != nil {
		return nil, err
	}
	named, problems := names.Stacks(snapshot.Mappings, snapshot.Stacks())
	head := &heading{Segment: raw, Stacks: named, Problems: map[string]string{}}
	for module, problem := range problems {
		head.Problems[module] = problem.Error()
	}
	return head, nil
}

func checkGraphBytes(bytes int64) error {
	if bytes > MaxGraphBytes {
		return fmt.Errorf("%w: its graph has %d bytes, and the limit is %d GiB", ErrTooLarge, bytes, MaxGraphBytes>>30)
	}
	return nil
}

func readFile(file io.Reader) (*heading, *graph, error) {
	packed := bufio.NewReader(file)
	if err := readFirstLine(packed); err != nil {
		return nil, nil, err
	}
	unpacker, err := gzip.NewReader(packed)
	if err != nil {
		return nil, nil, damage(err)
	}
	limited := &io.LimitedReader{R: unpacker, N: maxHeadingBytes}
	plain := bufio.NewReader(limited)
	line, err := plain.ReadBytes('\n')
	if limited.N == 0 && err != nil {
		return nil, nil, fmt.Errorf("%w: its heading is over %d MiB", ErrTooLarge, maxHeadingBytes>>20)
	}
	var head heading
	if err == nil {
		err = json.Unmarshal(line, &head)
	}
	if err != nil {
		return nil, nil, damage(err)
	}
	if err := checkGraphBytes(head.GraphBytes); err != nil {
		return nil, nil, err
	}
	limited.N = head.GraphBytes + 1
	heap, err := readGraph(io.LimitReader(plain, head.GraphBytes))
	if err != nil {
		return nil, nil, err
	}
	// This also makes gzip verify its checksum, which covers the heading.
	if _, err := plain.ReadByte(); err == nil {
		return nil, nil, corrupt("it goes on after its end")
	} else if !errors.Is(err, io.EOF) {
		return nil, nil, damage(err)
	}
	return &head, heap, nil
}

func readFirstLine(file *bufio.Reader) error {
	line, err := file.ReadSlice('\n')
	switch {
	case errors.Is(err, io.EOF) && len(line) == 0:
		return fmt.Errorf("%w: it is empty", ErrForeign)
	case errors.Is(err, io.EOF) && bytes.HasPrefix(fmt.Appendf(nil, firstLine, fileVersion), line):
		return ErrTruncated
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(line), firstLine, &version); err != nil || version < 1 {
		return ErrForeign
	}
	if bytes.HasSuffix(line, []byte("\r\n")) {
		return corrupt("its line ends were converted on the way; copy it as a binary file")
	}
	if version > fileVersion {
		return newer(version, fileVersion)
	}
	return nil
}

func newer(found, known int) error {
	return fmt.Errorf("%w: it has version %d and this oakum reads version %d; upgrade oakum", ErrNewerVersion, found, known)
}

func damage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTruncated
	}
	return fmt.Errorf("%w: %w", ErrCorrupt, err)
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}
