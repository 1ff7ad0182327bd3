// Package notice words a leak in one short line, for Kubernetes Events and log records.
// Imports: api/v1, report.
package notice

import (
	"cmp"
	"fmt"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const (
	// With the longest names that Kubernetes allows, these keep a notice within an Event's 1,024 bytes.
	maxSiteBytes   = 256
	maxReasonBytes = 32

	ellipsis = "…"
)

// Line makes any text printable, valid UTF-8 and at most maxBytes long. It shares no memory with text.
func Line(text string, maxBytes int) string {
	line := report.Printable(text[:min(len(text), 2*maxBytes)])
	if len(line) > maxBytes {
		return strings.ToValidUTF8(line[:maxBytes-len(ellipsis)], "") + ellipsis
	}
	return line
}

// Leak is one site of a container, or all its sites under the name of the worst.
type Leak struct {
	Container            *agentv1.Container
	Site                 string // empty if it has no name yet
	OtherSites           int
	LiveBytes            uint64
	GrowthBytesPerSecond float64
}

// Found says what leaks, how fast and where, how long memory lasts, and what to run next.
func (l Leak) Found() string {
	return fmt.Sprintf("Container %s %s. %sRun: %s", l.Container.Container, l.amount(), l.outlook(), l.command())
}

// Ended is for a container that died with the leak.
func (l Leak) Ended() string {
	return fmt.Sprintf("Container %s ended (%s). It had leaked %s%s. Run: %s --previous",
		l.Container.Container, Line(l.Container.Ended.Reason, maxReasonBytes), report.Size(l.LiveBytes), l.place(), l.command())
}

// Stopped is for a site that no longer counts as a leak.
func (l Leak) Stopped() string {
	return fmt.Sprintf("Container %s no longer leaks%s.", l.Container.Container, l.place())
}

func (l Leak) amount() string {
	if l.GrowthBytesPerSecond < 1 {
		return fmt.Sprintf("has leaked %s, no longer growing,%s", report.Size(l.LiveBytes), l.place())
	}
	return fmt.Sprintf("leaks %s/s, %s so far,%s", report.Size(l.GrowthBytesPerSecond), report.Size(l.LiveBytes), l.place())
}

func (l Leak) place() string {
	place := " at a site with no name yet"
	if l.Site != "" {
		place = " at " + Line(l.Site, maxSiteBytes)
	}
	if l.OtherSites > 0 {
		place += fmt.Sprintf(", and at %d more", l.OtherSites)
	}
	return place
}

func (l Leak) outlook() string {
	forecast := cmp.Or(l.Container.Forecast, &agentv1.Forecast{})
	with, without := forecast.ExhaustionSeconds, forecast.ExhaustionWithoutOakumSeconds
	if without == nil {
		return ""
	}
	limit := report.Size(forecast.LimitBytes) + " limit"
	if forecast.LimitSource == agentv1.LimitTarget {
		limit = report.Size(forecast.LimitBytes) + " target"
	}
	asItIs := "once the spill disk is full"
	if with != nil {
		asItIs = report.When(*with)
	}
	return fmt.Sprintf("It reaches its %s %s; without oakum, %s. ", limit, asItIs, report.When(*without))
}

func (l Leak) command() string {
	return fmt.Sprintf("kubectl oakum leaks pod/%s -n %s -c %s", l.Container.Pod, l.Container.Namespace, l.Container.Container)
}
