package statsdir

import (
	"errors"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

// Process is a live process, known by the name of its segment.
type Process struct {
	dir  *Dir
	name string
}

// Process takes the Name of a Segment.
func (d *Dir) Process(name string) Process { return Process{d, name} }

// Snapshot reads the segment afresh.
func (p Process) Snapshot() (*abi.Snapshot, error) {
	segment, live := p.dir.readSegment(p.name, selection{live: true}, new(Budget))
	if !live {
		return nil, errors.New("the process has ended")
	}
	return segment.Snapshot, segment.Err
}

// RequestScan leaves a request beside the segment, so that no file of the container's is written to.
func (p Process) RequestScan(id uint64, flags uint32) error {
	return p.dir.replace(p.name+abi.ScanRequestSuffix, abi.EncodeScanRequest(id, flags))
}

// WithdrawRequest removes the request, answered or not.
func (p Process) WithdrawRequest() { _ = unix.Unlinkat(p.dir.fd, p.name+abi.ScanRequestSuffix, 0) }
