package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/scan"
	"oakum.io/oakum/agent/internal/symbolize"
)

// RequestScan writes a request into the process's segment.
func (pid PID) RequestScan(id uint64, flags uint32) error {
	segment, err := pid.openKeepersFile(isSegment, os.O_RDWR)
	if err != nil {
		return err
	}
	defer segment.Close()
	// The process chooses what it has open, and must not get another's file written to.
	if _, err := abi.ReadHeader(segment); err != nil {
		return err
	}
	_, err = segment.WriteAt(abi.EncodeScanRequest(id, flags), abi.ScanRequestOffset)
	return err
}

// SaveSnapshot writes the file for `oakum scan`, once the process has answered a request to save.
func (pid PID) SaveSnapshot(out io.Writer, requestID uint64, names symbolize.Namer) error {
	key, err := pid.readSnapshotKey()
	if err != nil {
		return fmt.Errorf("reading the snapshot's key: %w", err)
	}
	graph, err := pid.openKeepersFile(func(link string) bool { return isGraph(link, key, requestID) }, os.O_RDONLY)
	if errors.Is(err, ErrNoSegment) {
		return errors.New("the process no longer has the snapshot, as when another scan was asked for meanwhile; try again")
	}
	if err != nil {
		return err
	}
	defer graph.Close()
	info, err := graph.Stat()
	if err != nil {
		return err
	}
	// The descriptor may have been given to another file since the first look.
	if !scan.IsGraph(decrypted{graph, key}, requestID) {
		return errors.New("the process replaced the snapshot; try again")
	}
	segment, err := pid.openSegment()
	if err != nil {
		return err
	}
	defer segment.Close()
	return scan.Save(out, segment, io.NewSectionReader(decrypted{graph, key}, 0, info.Size()), names)
}

// isGraph reads no file that has a name.
func isGraph(link string, key snapshotKey, requestID uint64) bool {
	var status syscall.Stat_t
	if syscall.Stat(link, &status) != nil || status.Nlink != 0 {
		return false
	}
	file, err := openRegular(link, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return scan.IsGraph(decrypted{file, key}, requestID)
}
