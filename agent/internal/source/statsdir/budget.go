package statsdir

import "errors"

// What one reading of one pod may cost.
const (
	MaxEntries  = 8192
	MaxSegments = 2048
	MaxBytes    = 128 << 20
)

// ErrOverBudget means that some of a directory was left unread.
var ErrOverBudget = errors.New("the stats directory holds more than the agent reads of one pod")

// Budget counts work rather than time, so a busy node gives the same answers as an idle one.
// The zero value is a fresh budget.
type Budget struct {
	entries, segments, bytes int
}

// Spent returns the share of the budget that is gone; at 1 nothing is left.
func (b *Budget) Spent() float64 {
	return min(1, max(float64(b.entries)/MaxEntries, float64(b.segments)/MaxSegments, float64(b.bytes)/MaxBytes))
}
