package server

import (
	"bytes"
	"errors"
	"io"
)

const partBytes = 256 << 10

// sendParts sends a file that may not fit in one message.
func sendParts(file io.Reader, send func(part []byte) error) error {
	for {
		// gRPC may hold on to a message, so each has a buffer of its own.
		var part bytes.Buffer
		_, err := io.CopyN(&part, file, partBytes)
		if errors.Is(err, io.EOF) && part.Len() == 0 {
			return nil
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := send(part.Bytes()); err != nil {
			return err
		}
	}
}
