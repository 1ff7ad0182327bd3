package history

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A file is the line "oakum-state VERSION", then one gzip stream of two JSON values: a heading, and a
// Record or a Trail. New fields need no new version, since readers skip those that they do not know.
const (
	firstLine = "oakum-state %d\n"
	version   = 1

	maxHeadingBytes = 16 << 10
	maxDecodedBytes = 8 << 20
)

// Errors that a Store wraps.
var (
	ErrCorrupt      = errors.New("the file is corrupt")
	ErrNewerVersion = errors.New("the file is from a newer oakum")
	ErrTooLarge     = errors.New("it is too large to keep")
)

func encode(head heading, body any) ([]byte, error) {
	var plain bytes.Buffer
	values := json.NewEncoder(&plain)
	if err := values.Encode(head); err != nil {
		return nil, err
	}
	headingBytes := plain.Len()
	if err := values.Encode(body); err != nil {
		return nil, err
	}
	if headingBytes > maxHeadingBytes || plain.Len() > maxDecodedBytes {
		return nil, ErrTooLarge
	}
	file := bytes.NewBuffer(fmt.Appendf(nil, firstLine, version))
	packer := gzip.NewWriter(file)
	_, err := plain.WriteTo(packer)
	err = errors.Join(err, packer.Close())
	return file.Bytes(), err
}

// decode stops after the heading if body is nil, and then has not verified the checksum.
func decode(file io.Reader, head *heading, body any) error {
	buffered := bufio.NewReader(file)
	line, _ := buffered.ReadSlice('\n')
	var found int
	if _, err := fmt.Sscanf(string(line), firstLine, &found); err != nil || found < 1 {
		return fmt.Errorf("%w: it does not start with oakum's first line", ErrCorrupt)
	}
	if found > version {
		return fmt.Errorf("%w: it has version %d and this oakum reads version %d; upgrade oakum", ErrNewerVersion, found, version)
	}
	if err := decodeValues(buffered, head, body); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return nil
}

func decodeValues(packed io.Reader, head *heading, body any) error {
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return err
	}
	limited := &io.LimitedReader{R: plain, N: maxHeadingBytes}
	values := json.NewDecoder(limited)
	if err := values.Decode(head); err != nil || body == nil {
		return err
	}
	limited.N = maxDecodedBytes
	if err := values.Decode(body); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, limited) // The checksum is at the end.
	return err
}
