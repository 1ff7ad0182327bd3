package history

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// Point is one moment of a container's history. It takes a third of the room of an agentv1.Point.
type Point struct {
	At           time.Time `json:"at"`
	TotalBytes   uint64    `json:"total_bytes"` // as in agentv1.Memory
	LiveBytes    uint64    `json:"live_bytes"`
	StaleBytes   uint64    `json:"stale_bytes"`
	SpilledBytes uint64    `json:"spilled_bytes"`
}

// Messages returns points as a report holds them.
func Messages(points []Point) []*agentv1.Point {
	messages := make([]*agentv1.Point, len(points))
	for i, p := range points {
		messages[i] = &agentv1.Point{
			At: timestamppb.New(p.At), TotalBytes: p.TotalBytes, LiveBytes: p.LiveBytes, StaleBytes: p.StaleBytes, SpilledBytes: p.SpilledBytes,
		}
	}
	return messages
}

// Each spacing divides the next, so thinning keeps the same points however often it is done. They
// come to 170 at most.
var spacings = []struct{ untilAgeSeconds, everySeconds int64 }{
	{5 * 60, 10},
	{60 * 60, 2 * 60},
	{24 * 60 * 60, 30 * 60},
	{8 * 24 * 60 * 60, 3 * 60 * 60},
}

// AddPoint appends the newest point, and thins out the older ones in place.
func AddPoint(points []Point, newest Point) []Point {
	now := newest.At.Unix()
	kept := int64(-1)
	points = slices.DeleteFunc(points, func(point Point) bool {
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
