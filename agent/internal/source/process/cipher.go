package process

import (
	"errors"
	"io"
	"math"
	"os"

	"golang.org/x/crypto/chacha20"

	"oakum.io/oakum/agent/internal/abi"
)

const cipherBlockBytes = 64

// A snapshotKey is nil if the process keeps none, and its snapshot is then read as it is.
type snapshotKey []byte

func (pid PID) readSnapshotKey() (snapshotKey, error) {
	file, err := pid.openKeepersFile(func(link string) bool {
		target, _ := os.Readlink(link)
		return target == "/memfd:"+abi.SnapshotKeyMemfdName+" (deleted)"
	}, os.O_RDONLY)
	if errors.Is(err, ErrNoSegment) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	key := make(snapshotKey, abi.SnapshotKeyBytes)
	_, err = file.ReadAt(key, 0)
	return key, err
}

type decrypted struct {
	file io.ReaderAt
	key  snapshotKey
}

func (d decrypted) ReadAt(into []byte, offset int64) (int, error) {
	count, readErr := d.file.ReadAt(into, offset)
	if d.key == nil {
		return count, readErr
	}
	if (offset+int64(count))/cipherBlockBytes >= math.MaxUint32 {
		return 0, errors.New("the snapshot is longer than its cipher allows")
	}
	cipher, err := chacha20.NewUnauthenticatedCipher(d.key, make([]byte, chacha20.NonceSize))
	if err != nil {
		return 0, err
	}
	cipher.SetCounter(uint32(offset / cipherBlockBytes))
	skipped := make([]byte, offset%cipherBlockBytes)
	cipher.XORKeyStream(skipped, skipped)
	cipher.XORKeyStream(into[:count], into[:count])
	return count, readErr
}
