package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Printable replaces whatever a terminal might act on, and bytes that are not UTF-8, with escapes.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			out.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// WriteJSON also escapes DEL, the C1 controls and direction marks, which encoding/json lets through.
func WriteJSON(out io.Writer, report any) error {
	var plain, safe strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(out, safe.String())
	return err
}

// Size gives bytes in the unit that suits them.
func Size[T uint64 | float64](bytes T) string {
	value, unit := float64(bytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	if unit == "B" {
		return fmt.Sprintf("%.0f B", value)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}

// When words a time to exhaustion, such as "in 5 min" or "already".
func When(seconds float64) string {
	const minute, hour, day = 60, 3600, 24 * 3600
	switch {
	case seconds < 1:
		return "already"
	case seconds < 2*minute:
		return fmt.Sprintf("in %.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("in %.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("in %.1f h", seconds/hour)
	case seconds < 365*day:
		return fmt.Sprintf("in %.1f days", seconds/day)
	}
	return "in over a year"
}

// Share is 0 of nothing, and never above 1.
func Share(part, whole uint64) float64 {
	if whole == 0 {
		return 0
	}
	return min(1, float64(part)/float64(whole))
}

// Duration words a length of time, such as "2m20s", with no more than two units.
func Duration(seconds float64) string {
	whole := int64(math.Round(min(max(0, seconds), math.MaxInt32)))
	for _, unit := range []struct {
		seconds, nextSeconds int64
		name, nextName       string
	}{{86400, 3600, "d", "h"}, {3600, 60, "h", "m"}, {60, 1, "m", "s"}} {
		if whole < unit.seconds {
			continue
		}
		text := fmt.Sprint(whole/unit.seconds, unit.name)
		if rest := whole % unit.seconds / unit.nextSeconds; rest > 0 {
			text += fmt.Sprint(rest, unit.nextName)
		}
		return text
	}
	return fmt.Sprint(whole, "s")
}

// Rate words growth by the second or, if it is slow, by the hour.
func Rate(bytesPerSecond float64) string {
	if bytesPerSecond < 16<<10 {
		return Size(3600*bytesPerSecond) + "/h"
	}
	return Size(bytesPerSecond) + "/s"
}
