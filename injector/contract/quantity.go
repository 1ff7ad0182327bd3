package contract

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Flags and annotations take the same sizes and durations as the allocator's variables do. The tests
// hold these parsers to the allocator's own.

// LeastLikelyTarget is the memory target below which a unit was probably forgotten.
const LeastLikelyTarget Size = 1 << 20

const (
	space        = `[ \t-\r]*`
	number       = space + `((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)` + space
	largestValue = 4e18
)

var (
	sizePattern  = regexp.MustCompile(`^` + number + `(?:([kmgtp])(i?))?b?$`)
	termPattern  = regexp.MustCompile(`^` + number + `([a-z]+)`)
	durationUnit = map[time.Duration][]string{
		time.Millisecond: {"ms"},
		time.Second:      {"s", "sec", "secs", "second", "seconds"},
		time.Minute:      {"m", "min", "mins", "minute", "minutes"},
		time.Hour:        {"h", "hr", "hrs", "hour", "hours"},
		24 * time.Hour:   {"d", "day", "days"},
	}

	errNoSize     = errors.New("not a size such as 512Mi or 2G")
	errNoDuration = errors.New("not a duration with its unit, such as 30s or 5m")
)

// ParseSize reads "512Mi", "1.5 GB", "1e9" or plain bytes. Case does not matter, so "512m" is 512
// million bytes, and not half a byte as in Kubernetes.
func ParseSize(text string) (Size, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(Trim(text)))
	if parts == nil {
		return 0, errNoSize
	}
	base := 1000.0
	if parts[3] == "i" {
		base = 1024
	}
	bytes := valueOf(parts[1]) * math.Pow(base, float64(strings.Index(" kmgtp", parts[2])))
	if bytes > largestValue {
		return 0, errNoSize
	}
	return Size(whole(bytes)), nil
}

// ParseDuration reads "500ms", "2 min", "1d" or "1h30m", in whole milliseconds. A bare number is
// refused, because its unit would be a guess.
func ParseDuration(text string) (time.Duration, error) {
	var milliseconds float64
	for rest, more := strings.ToLower(Trim(text)), true; more; more = rest != "" {
		parts := termPattern.FindStringSubmatch(rest)
		if parts == nil || unitOf(parts[2]) == 0 {
			return 0, errNoDuration
		}
		milliseconds += valueOf(parts[1]) * float64(unitOf(parts[2]).Milliseconds())
		rest = rest[len(parts[0]):]
	}
	if milliseconds >= float64(math.MaxInt64/time.Millisecond) {
		return 0, errNoDuration
	}
	return time.Duration(whole(milliseconds)) * time.Millisecond, nil
}

func unitOf(name string) time.Duration {
	for unit, names := range durationUnit {
		if slices.Contains(names, name) {
			return unit
		}
	}
	return 0
}

// valueOf takes what the pattern number matched, and is infinite if that is too large.
func valueOf(number string) float64 {
	value, _ := strconv.ParseFloat(number, 64)
	return value
}

// whole drops a fraction, unless it is only the error of a product such as 0.29 times 100.
func whole(value float64) int64 { return int64(value + 0.25) }

// Size is a number of bytes, and the value of a flag.
type Size int64

// Set is ParseSize.
func (s *Size) Set(text string) (err error) {
	*s, err = ParseSize(text)
	return err
}

// Type names the flag's value in its help.
func (Size) Type() string { return "size" }

// String is exact, and Kubernetes reads it too.
func (s Size) String() string {
	units := []string{"", "Ki", "Mi", "Gi", "Ti", "Pi"}
	for ; s != 0 && s%1024 == 0 && len(units) > 1; s /= 1024 {
		units = units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// Duration is the value of a flag.
type Duration struct{ time.Duration }

// Set is ParseDuration.
func (d *Duration) Set(text string) (err error) {
	d.Duration, err = ParseDuration(text)
	return err
}

// Type names the flag's value in its help.
func (Duration) Type() string { return "duration" }
