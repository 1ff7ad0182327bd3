package scan_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"oakum.io/oakum/agent/internal/scan"
	"oakum.io/oakum/agent/internal/shm"
)

// A process reacts to a request some readings after it is made.
type process struct {
	snapshot  shm.Snapshot
	react     func(*process)
	err       error
	requestID uint64
	readings  int
}

func (p *process) Snapshot() (*shm.Snapshot, error) {
	if p.readings++; p.readings > 5 {
		p.react(p)
	}
	return new(p.snapshot), p.err
}

func (p *process) RequestScan(id uint64, _ uint32) error {
	p.requestID = id
	return nil
}

func answers(state shm.ScanState) func(*process) {
	return func(p *process) { p.snapshot.Totals.AnsweredRequest, p.snapshot.Totals.ScanState = p.requestID, state }
}

func TestAskingEndsWithAProofOrItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		before shm.ScanState
		flags  uint32
		react  func(*process)
		want   string
	}{
		"a scan":                  {shm.ScanStateNoHeadroom, 0, answers(shm.ScanStateDone), ""},
		"a proof with no file":    {shm.ScanStateDone, 0, answers(shm.ScanStateCannotSave), ""},
		"a snapshot with no file": {shm.ScanStateDone, shm.ScanAndSave, answers(shm.ScanStateCannotSave), "spill directory is writable"},
		"a refusal after a proof": {shm.ScanStateDone, 0, answers(shm.ScanStateNoHeadroom), "skipped (no_headroom): a snapshot might"},
		"a cause from the future": {shm.ScanStateDone, 0, answers(99), "cause 99"},
		"an older allocator":      {shm.ScanStateUnknown, 0, nil, "older than this oakum"},
		"a stopped process":       {shm.ScanStateDone, 0, func(*process) {}, "may be stopped"},
		"a slow scan":             {shm.ScanStateDone, 0, func(p *process) { p.snapshot.Sequence++ }, "longer --timeout"},
		"a process that ends":     {shm.ScanStateDone, 0, func(p *process) { p.err = errors.New("it has ended") }, "it has ended"},
		"a process that execs":    {shm.ScanStateDone, 0, func(p *process) { p.snapshot.Header.StartedUnixMs++ }, "another program"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// An earlier answer, from a clock that is ahead, must not pass for this one.
				asked := &process{snapshot: shm.Snapshot{Totals: shm.Totals{ScanState: c.before, AnsweredRequest: 1 << 60}}, react: c.react}
				ctx, cancel := context.WithTimeout(t.Context(), scan.DefaultWait)
				defer cancel()
				if _, err := scan.Ask(ctx, asked, c.flags); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			})
		})
	}
}
