package course_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/analyze/course"
)

const (
	mib       = 1 << 20
	hour, day = 3600.0, 24 * 3600.0
)

var start = time.Unix(1_800_000_000, 0)

// A shape gives MiB at a time in seconds.
type shape func(t float64) float64

// watch samples a shape, and hands over the history after each sample.
func watch(s shape, seconds, every float64, each func(t float64, h course.History)) course.History {
	h := course.History{Started: start}
	for t := every; t <= seconds; t += every {
		h.Add(course.NewSample(start.Add(time.Duration(t*float64(time.Second))), uint64(s(t)*mib), 0, 0))
		if each != nil {
			each(t, h)
		}
	}
	return h
}

func noisy(s shape, spread float64, seed uint64) shape {
	random := rand.New(rand.NewPCG(seed, 1))
	return func(t float64) float64 { return s(t) + spread*random.Float64() }
}

func saw(t, period float64) float64 { return math.Mod(t, period) / period }
func daily(t float64) float64       { return (1 - math.Cos(2*math.Pi*t/day)) / 2 }

func TestGrowthIsFoundAtEveryCheckAndItsRateIsRight(t *testing.T) {
	for name, c := range map[string]struct {
		shape
		mibPerSecond, from, until, every float64
	}{
		"steady":              {func(t float64) float64 { return 20 + t }, 1, 15, 300, 1},
		"slow and large":      {func(t float64) float64 { return 4000 + t/20 }, 0.05, 30, 600, 2},
		"after a start-up":    {func(t float64) float64 { return 100*min(t, 5) + t/2 }, 0.5, 30, 300, 1},
		"after a peak":        {func(t float64) float64 { return 50 + t/4 + 400*max(0, 1-t/8) }, 0.25, 45, 300, 1},
		"begins late":         {func(t float64) float64 { return 50 + max(0, t-hour) }, 1, hour + 40, hour + 600, 2},
		"noisy":               {noisy(func(t float64) float64 { return 100 + t/2 }, 8, 1), 0.5, 120, 900, 2},
		"in batches":          {func(t float64) float64 { return 30 + 20*math.Floor(t/20) }, 1, 110, 900, 2},
		"beneath a collector": {func(t float64) float64 { return 100 + t/10 + 80*saw(t, 22) }, 0.1, 1500, 2 * hour, 2},
		"for days":            {noisy(func(t float64) float64 { return 300 + t/hour*4 }, 3, 2), 4 / hour, 8 * hour, 4 * day, 60},
	} {
		watch(c.shape, c.until, c.every, func(at float64, h course.History) {
			if at < c.from || int(at/c.every)%7 != 0 || t.Failed() {
				return
			}
			if rate := course.Of(h).BytesPerSecond / mib; math.Abs(rate/c.mibPerSecond-1) > 0.12 {
				t.Errorf("%s, at %.0f s: %.4f MiB/s, want %.4f", name, at, rate, c.mibPerSecond)
			}
		})
	}
}

func TestGrowthThatIsNoLineIsStillGrowth(t *testing.T) {
	for name, c := range map[string]struct {
		shape
		from, until, every float64
	}{
		"doubles":          {func(t float64) float64 { return 10 + math.Exp2(math.Ceil(math.Log2(t))) }, 40, 1000, 1},
		"speeds up":        {func(t float64) float64 { return 10 + t*t/100 }, 20, 300, 1},
		"only by day":      {func(t float64) float64 { return 200 + 100*(math.Floor(t/day)+min(1, 2*saw(t, day))) }, 3 * day, 7 * day, 120},
		"on a daily cycle": {func(t float64) float64 { return 200 + 100*daily(t) + max(0, t-2*day)/10 }, 2*day + hour, 2*day + 3*hour, 60},
	} {
		watch(c.shape, c.until, c.every, func(at float64, h course.History) {
			if at >= c.from && int(at/c.every)%7 == 0 && !t.Failed() && course.Of(h).BytesPerSecond == 0 {
				t.Errorf("%s is not growing at %.0f s", name, at)
			}
		})
	}
}

func TestHealthyShapesNeverGrow(t *testing.T) {
	for name, c := range map[string]struct {
		shape
		from, until, every float64
	}{
		"flat":              {func(float64) float64 { return 50 }, 0, 600, 1},
		"one load":          {func(t float64) float64 { return 10 + 100*min(t, 3) }, 0, 600, 1},
		"a late load":       {func(t float64) float64 { return 10 + 100*min(max(0, t-200), 3) }, 0, 600, 1},
		"a full cache":      {func(t float64) float64 { return 10 + 2*min(t, 60) }, 70, 900, 1},
		"a filling cache":   {func(t float64) float64 { return 300 - 280*math.Exp(-t/30) }, 45, 900, 1},
		"noise":             {noisy(func(float64) float64 { return 100 }, 20, 3), 30, 2 * hour, 2},
		"a collector":       {func(t float64) float64 { return 100 + 80*saw(t, 300) }, 300, 3 * hour, 10},
		"a blip on a tooth": {func(t float64) float64 { return 60 + 15*saw(t, 22) + 9*math.Floor(saw(t, 352)+0.01) }, 60, 700, 1},
		"a daily cycle":     {func(t float64) float64 { return 200 + 100*daily(t)*(1+t/day/50) }, day, 7 * day, 120},
		"a faint drift":     {func(t float64) float64 { return 900 + t/day }, 0, 7 * day, 300},
	} {
		watch(c.shape, c.until, c.every, func(at float64, h course.History) {
			if at < c.from || int(at/c.every)%3 != 0 || t.Failed() {
				return
			}
			if rise := course.Of(h).Rise; rise.BytesPerSecond > 0 {
				t.Errorf("%s grows at %.0f s: %+v", name, at, rise)
			}
		})
	}
}

func TestASpikeComesBackAndIsNoStartUp(t *testing.T) {
	for name, c := range map[string]struct {
		shape
		seconds, every, wantMib float64
	}{
		"one second, hours ago": {func(t float64) float64 { return 40 + 200*max(0, 1-math.Abs(t-100)) }, 3 * hour, 1, 200},
		"each minute":           {func(t float64) float64 { return 40 + 60*math.Floor(saw(t, 60)+0.1) }, 600, 1, 60},
		"start-up":              {func(t float64) float64 { return 40 + 200*max(0, 1-t/4) }, 600, 1, 0},
		"a step":                {func(t float64) float64 { return 40 + 200*math.Floor(t/400) }, 600, 1, 0},
		"a daily cycle":         {func(t float64) float64 { return 100 + 200*daily(t) }, 3 * day, 60, 0},
	} {
		if got := course.Of(watch(c.shape, c.seconds, c.every, nil)).SpikeBytes / mib; got != c.wantMib {
			t.Errorf("%s: a spike of %.0f MiB, want %.0f", name, got, c.wantMib)
		}
	}
}

func TestThinningBoundsAHistoryAndKeepsItsPeak(t *testing.T) {
	random, peak := rand.New(rand.NewPCG(4, 4)), 0.0
	h := watch(func(float64) float64 {
		held := float64(1 + random.IntN(1_000_000))
		peak = max(peak, held)
		return held
	}, 7*day, 30, nil)
	if got := course.Of(h).PeakBytes / mib; len(h.Samples) > 300 || got != peak {
		t.Errorf("%d samples with a peak of %.0f MiB, want %.0f", len(h.Samples), got, peak)
	}
}

func TestAKillsCauseFollowsFromWhatCameBefore(t *testing.T) {
	const limit = 128
	for name, c := range map[string]struct {
		shape
		seconds, tmpfsMib float64
		want              string
	}{
		"a leak":                   {func(t float64) float64 { return 10 + t }, 117, 0, agentv1.CauseLeak},
		"a fast leak":              {func(t float64) float64 { return 10 + 5*t }, 23, 0, agentv1.CauseLeak},
		"a leak that stalls":       {func(t float64) float64 { return min(127, 10+2*t) }, 90, 0, agentv1.CauseLeak},
		"a doubling buffer":        {func(t float64) float64 { return 4 + t/2 }, 128, 0, agentv1.CauseLeak},
		"a leak beside a tmpfs":    {func(t float64) float64 { return 70 + t/2 }, 114, 66, agentv1.CauseLeak},
		"an unseen spike":          {func(float64) float64 { return 30 }, 40, 0, agentv1.CauseSpike},
		"a spike of three seconds": {func(t float64) float64 { return 30 + 32*max(0, t-37) }, 40, 0, agentv1.CauseSpike},
		"a spike of half a minute": {func(t float64) float64 { return 30 + 3*max(0, t-900) }, 932, 0, agentv1.CauseSpike},
		"a spike on a slow leak":   {func(t float64) float64 { return 30 + t/100 }, 600, 0, agentv1.CauseSpike},
		"dies at once":             {nil, 0, 0, agentv1.CauseLowLimit},
		"dies while loading":       {func(t float64) float64 { return 14 * t }, 9, 0, agentv1.CauseLowLimit},
		"lives at the limit":       {noisy(func(t float64) float64 { return min(110, 40*t) }, 12, 5), 300, 0, agentv1.CauseLowLimit},
		"fills a tmpfs at once":    {nil, 0, 125, agentv1.CauseTmpfs},
		"fills a tmpfs later":      {func(float64) float64 { return 5 }, 60, 120, agentv1.CauseTmpfs},
	} {
		kill := course.Kill{History: watch(c.shape, c.seconds, 1, nil), AgeSeconds: c.seconds, LimitBytes: limit * mib, TmpfsBytes: c.tmpfsMib * mib}
		if got, before := kill.Cause(); got != c.want {
			t.Errorf("%s: %s after %+v, want %s", name, got, before, c.want)
		}
	}
	if got, _ := (course.Kill{AgeSeconds: hour, LimitBytes: limit * mib}).Cause(); got != agentv1.CauseUnknown {
		t.Errorf("a long run that nobody saw: %s", got)
	}
}

func TestAStartUpAndOneToothAreNoGrowthInAThinHistory(t *testing.T) {
	h := course.History{Started: start, Samples: []course.Sample{course.NewSample(start.Add(time.Second), 2*mib, 0, 0)}}
	for second := 101; second < 360; second++ {
		if second == 101 || second > 160 && second%10 == 1 || second >= 340 {
			h.Samples = append(h.Samples, course.NewSample(start.Add(time.Duration(second)*time.Second), uint64((14.5+6*saw(float64(second), 60))*mib), 0, 0))
		}
	}
	if rise := course.Of(h).Rise; rise.BytesPerSecond > 0 {
		t.Errorf("got %+v", rise)
	}
}
