package scan_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/scan"
)

// A process reacts to a request some readings after it is made.
type process struct {
	snapshot  abi.Snapshot
	react     func(*process)
	err       error
	requestID uint64
	readings  int
}

func (p *process) Snapshot() (*abi.Snapshot, error) {
	if p.readings++; p.readings > 5 {
		p.react(p)
	}
	return new(p.snapshot), p.err
}

func (p *process) RequestScan(id uint64, _ uint32) error {
	p.requestID = id
	return nil
}

func answers(state abi.ScanState) func(*process) {
	return func(p *process) { p.snapshot.Totals.AnsweredRequest, p.snapshot.Totals.ScanState = p.requestID, state }
}

func TestAskingEndsWithAProofOrItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		before abi.ScanState
		flags  uint32
		react  func(*process)
		want   string
	}{
		"a scan":                  {abi.ScanStateNoHeadroom, 0, answers(abi.ScanStateDone), ""},
		"a proof with no file":    {abi.ScanStateDone, 0, answers(abi.ScanStateCannotSave), ""},
		"a snapshot with no file": {abi.ScanStateDone, abi.ScanAndSave, answers(abi.ScanStateCannotSave), "spill directory is writable"},
		"a refusal after a proof": {abi.ScanStateDone, 0, answers(abi.ScanStateNoHeadroom), "skipped (no_headroom): a snapshot might"},
		"a cause from the future": {abi.ScanStateDone, 0, answers(99), "cause 99"},
		"a stopped process":       {abi.ScanStateDone, 0, func(*process) {}, "may be stopped"},
		"a slow scan":             {abi.ScanStateDone, 0, func(p *process) { p.snapshot.Sequence++ }, "longer --timeout"},
		"a process that ends":     {abi.ScanStateDone, 0, func(p *process) { p.err = errors.New("it has ended") }, "it has ended"},
		"a process that execs":    {abi.ScanStateDone, 0, func(p *process) { p.snapshot.Header.StartedUnixMs++ }, "another program"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// An earlier answer, from a clock that is ahead, must not pass for this one.
				asked := &process{snapshot: abi.Snapshot{Totals: abi.Totals{ScanState: c.before, AnsweredRequest: 1 << 60}}, react: c.react}
				ctx, cancel := context.WithTimeout(t.Context(), agentv1.DefaultScanWait)
				defer cancel()
				if _, err := scan.Ask(ctx, asked, c.flags); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			})
		})
	}
}
