package lifetime

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Budget's share of one core.
	workPerSecond = 10 * time.Millisecond
	// LongestWork is the credit that a Budget starts with, and the most that one piece of work may take.
	LongestWork = 30 * time.Second
)

// Budget holds naming and predicting to 1% of the time that passes. It is safe for concurrent use.
type Budget struct{ microseconds *rate.Limiter }

// NewBudget returns a budget with its full credit.
func NewBudget() Budget {
	return Budget{rate.NewLimiter(rate.Limit(workPerSecond.Microseconds()), int(LongestWork.Microseconds()))}
}

// Charge pays for work that is done.
func (b Budget) Charge(work time.Duration) {
	b.microseconds.ReserveN(time.Now(), int(min(work, LongestWork).Microseconds()))
}

// Wait returns true once the budget is out of debt, and false if ctx ends first.
func (b Budget) Wait(ctx context.Context) bool { return b.microseconds.WaitN(ctx, 1) == nil }
