package notice

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

func TestANoticeSaysWhatHowFastWhereHowLongAndWhatToRun(t *testing.T) {
	const (
		start = "Container app leaks 2.0 KiB/s, 3.0 MiB so far, at grow (cache.c:12), and at 2 more. "
		end   = "Run: kubectl oakum leaks pod/web-0 -n shop -c app"
	)
	for outlook, forecast := range map[string]*agentv1.Forecast{
		"": {},
		"It reaches its 64.0 MiB limit in 5.0 h; without oakum, in 20 min. ": {
			LimitSource: agentv1.LimitCgroup, ExhaustionSeconds: new(18000.0), ExhaustionWithoutOakumSeconds: new(1200.0),
		},
		"It reaches its 64.0 MiB target in over a year; without oakum, already. ": {
			LimitSource: agentv1.LimitTarget, ExhaustionSeconds: new(1e30), ExhaustionWithoutOakumSeconds: new(0.0),
		},
		"It reaches its 64.0 MiB limit once the spill disk is full; without oakum, in 90 s. ": {
			LimitSource: agentv1.LimitCgroup, ExhaustionWithoutOakumSeconds: new(90.0),
		},
	} {
		forecast.LimitBytes = 64 << 20
		container := &agentv1.Container{Namespace: "shop", Pod: "web-0", Container: "app", Forecast: forecast}
		leak := Leak{Container: container, Site: "grow (cache.c:12)", OtherSites: 2, LiveBytes: 3 << 20, GrowthBytesPerSecond: 2048}
		if got, want := leak.Found(), start+outlook+end; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhateverAPodCallsItsSitesANoticeIsOnePrintableLineThatFitsAnEvent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\n", "\r", "\x00", "\x1b[2J", "\xff", "\xe2\x80", `"`, "<b>", "%s", "\u202e", "é", "漢", "a"}
	for range 500 {
		var site strings.Builder
		for range random.IntN(400) {
			site.WriteString(pieces[random.IntN(len(pieces))])
		}
		leak := Leak{Site: site.String(), OtherSites: math.MaxInt32, LiveBytes: math.MaxUint64, GrowthBytesPerSecond: math.MaxUint64, Container: &agentv1.Container{
			Namespace: strings.Repeat("n", 63), Pod: strings.Repeat("p", 253), Container: strings.Repeat("c", 63),
			Ended:    &agentv1.Ending{Reason: site.String()},
			Forecast: &agentv1.Forecast{LimitBytes: math.MaxUint64, LimitSource: agentv1.LimitTarget, ExhaustionWithoutOakumSeconds: new(math.NaN())},
		}}
		for _, text := range []string{leak.Found(), leak.Ended(), leak.Stopped()} {
			if len(text) > 1024 || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Fatalf("%d bytes: %q", len(text), text)
			}
		}
	}
}
