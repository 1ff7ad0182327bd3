package analyze

import (
	"math"
	"slices"
)

const (
	hoursPerDay = 24
	// Over a week, so that a Monday is compared with more than a quiet weekend.
	rememberedDays = 8
	// Any stretch this long holds a daily cycle's fall, even on the day that clocks change.
	todayHours = 26
	// A peak this old is an earlier day's.
	earlierHours = 12

	// A fall must exceed both to be more than noise.
	leastFallKib, leastFallErrors = 256, 4
	// No two days are alike: a peak may pass earlier ones by this share of the fall.
	peakSlack = 0.2

	// The daily lows creep if, over enough days, they rise by this share of the fall, and this many
	// standard errors.
	leastCreepDays   = 3
	leastCreepShare  = 0.2
	leastCreepErrors = 5
)

type dailyShape int

const (
	unexplained dailyShape = iota // the snapshot's verdict stands
	cycling
	creeping // a cycle whose lows rise day after day
)

// days is a site's past and present, in KiB.
type days struct {
	hours                 []Hour
	now                   uint32
	liveKib, liveErrorKib float64
}

func (d days) age(hour Hour) int { return int(d.now) - int(hour.Number) }

func (d days) leastFall() float64 { return leastFallKib + leastFallErrors*d.liveErrorKib }

// shape needs to know whether the snapshot alone shows the site growing.
func (d days) shape(growing bool) (shape dailyShape, creepBytesPerSecond float64) {
	swing := largestFallIn(d.hours)
	if swing < d.leastFall() {
		return unexplained, 0
	}
	if perDay := d.creep(swing); perDay > 0 {
		// Growth beyond the creep is a new and faster leak, whose rate the snapshot knows better.
		if growing && d.exceeds(d.projectedPeak(perDay), swing+perDay) {
			return unexplained, 0
		}
		return creeping, perDay * 1024 / (hoursPerDay * 3600)
	}
	if peak, fall := d.earlierPeak(); fall < d.leastFall() || d.exceeds(peak, fall) || d.roseAllDay() {
		return unexplained, 0
	}
	return cycling, 0
}

func (d days) exceeds(peak, fall float64) bool {
	return d.liveKib > peak+peakSlack*fall+2*d.liveErrorKib
}

// projectedPeak is the highest peak of earlier days, had it come with today's floor.
func (d days) projectedPeak(creepPerDay float64) (peak float64) {
	for _, hour := range d.hours {
		if d.age(hour) >= earlierHours {
			peak = max(peak, float64(hour.HighKib)+creepPerDay*float64(d.age(hour))/hoursPerDay)
		}
	}
	return peak
}

// earlierPeak finds the deepest that the site has been today below a peak of an earlier day.
func (d days) earlierPeak() (peak, fall float64) {
	var highest float64
	for _, hour := range d.hours {
		if depth := highest - float64(hour.LowKib); d.age(hour) <= todayHours && depth > fall {
			peak, fall = highest, depth
		}
		if d.age(hour) >= earlierHours {
			highest = max(highest, float64(hour.HighKib))
		}
	}
	return peak, fall
}

func (d days) today() []Hour {
	first := slices.IndexFunc(d.hours, func(hour Hour) bool { return d.age(hour) <= todayHours })
	if first < 0 {
		return nil
	}
	return d.hours[first:]
}

func (d days) fellToday() bool { return largestFallIn(d.today()) >= d.leastFall() }

func largestFallIn(hours []Hour) (fall float64) {
	var highest float64
	for _, hour := range hours {
		fall, highest = max(fall, highest-float64(hour.LowKib)), max(highest, float64(hour.HighKib))
	}
	return fall
}

// roseAllDay catches a leak that begins under an old peak, such as that of a cache since emptied.
func (d days) roseAllDay() bool {
	const parts = 4
	today := d.today()
	if len(today) < hoursPerDay {
		return false
	}
	low := func(part int) float64 { return float64(today[part*(len(today)-1)/parts].LowKib) }
	rise := low(parts) - low(0)
	for part := range parts {
		if low(part+1)-low(part) <= rise/parts/4 {
			return false
		}
	}
	return rise > 0
}

// creep is how much the daily low gains in a day, or 0 if it does not clearly gain.
func (d days) creep(fall float64) float64 {
	// Whole days back from now, so that each holds every phase of the cycle.
	var lows, highs [rememberedDays]float64
	var hoursSeen [rememberedDays]int
	for _, hour := range d.hours {
		if day := d.age(hour) / hoursPerDay; day >= 0 && day < rememberedDays {
			if hoursSeen[day] == 0 {
				lows[day] = math.Inf(1)
			}
			lows[day], highs[day] = min(lows[day], float64(hour.LowKib)), max(highs[day], float64(hour.HighKib))
			hoursSeen[day]++
		}
	}
	var numbers []float64
	for day := 0; day < rememberedDays && hoursSeen[day] >= hoursPerDay-2; day++ {
		numbers = append(numbers, -float64(day))
	}
	for n := len(numbers); n >= leastCreepDays; n-- {
		perDay, perDayError := fitLine(numbers[:n], lows[:n])
		// A cache that warmed for days and then stopped has a slope too.
		goesOn := lows[0]-lows[2] >= perDay/2
		// So has a floor that follows the week, but it does not lift the peaks past all earlier ones.
		reachesHigher := n == rememberedDays || slices.Max(highs[:n-1]) > slices.Max(highs[n-1:])
		if perDay*float64(n-1) >= leastCreepShare*fall && perDay >= leastCreepErrors*perDayError && goesOn && reachesHigher {
			return perDay
		}
	}
	return 0
}
