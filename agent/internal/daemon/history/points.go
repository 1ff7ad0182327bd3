package history

import (
	"slices"

	"oakum.io/oakum/agent/internal/insight"
)

// MaxPoints bounds a history: the sum of what each spacing keeps, and the newest point.
const MaxPoints = 170

// Each spacing divides the next, so thinning keeps the same points however often it is done.
var spacings = []struct{ untilAgeSeconds, everySeconds int64 }{
	{5 * 60, 10},
	{60 * 60, 2 * 60},
	{24 * 60 * 60, 30 * 60},
	{8 * 24 * 60 * 60, 3 * 60 * 60},
}

// AddPoint appends the newest point, and thins out the older ones in place.
func AddPoint(points []insight.Point, newest insight.Point) []insight.Point {
	now := newest.At.Unix()
	kept := int64(-1)
	points = slices.DeleteFunc(points, func(point insight.Point) bool {
		at := point.At.Unix()
		for _, spacing := range spacings {
			if now-at >= spacing.untilAgeSeconds {
				continue
			}
			// A point from the future means that the clock was set back.
			if !point.At.Before(newest.At) || at/spacing.everySeconds <= kept/spacing.everySeconds {
				return true
			}
			kept = at
			return false
		}
		return true
	})
	return append(points, newest)
}
