package cli

import (
	"math"
	"testing"
)

func TestOnlyARoughRateIsWatchedForLonger(t *testing.T) {
	usual := watchFor(defaultGoWatch)
	usual.most = longestGoWatch
	given := usual
	if err := given.Set("20s"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name                  string
		watch                 goWatch
		rate, held, perSample float64
		want                  bool
	}{
		{"slow", usual, 3e6, 1e8, 512 << 10, true},
		{"slow, and old", usual, 3e6, 1e10, 512 << 10, true},
		{"fast", usual, 20e6, 1e9, 512 << 10, false},
		{"counted exactly", usual, 1e5, 1e7, 0, false},
		{"stopped", usual, 0, 1e8, 512 << 10, false},
		{"the user chose", given, 3e6, 1e8, 512 << 10, false},
	} {
		if got := c.watch.goesOnFor(c.rate, uint64(c.held), uint64(math.Sqrt(c.held*c.perSample))); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
