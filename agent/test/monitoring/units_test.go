package monitoring

import (
	"fmt"
	"regexp"
	"strings"
)

// A dimension has the powers of a quantity's units.
type dimension struct{ bytes, seconds int }

const countSuffix = `( K| Mil| Bil)?`

var (
	suffixes = map[dimension]string{
		{bytes: 1}:              ` ([KMGTPE]i)?B`,
		{bytes: 1, seconds: -1}: ` ([KMGTPE]i)?B/s`,
		{seconds: 1}:            ` (ns|µs|ms|s|(min|hour|day|week|year)s?)`,
		{seconds: -1}:           `[KMB]? c/s`,
	}

	firstMetric = regexp.MustCompile(`(rate\()?\b((?:oakum|process)_\w+|up\b)`)
	// What follows only chooses among the series.
	filter   = regexp.MustCompile(` and (topk|bottomk|on) ?\(.*`)
	counting = regexp.MustCompile(`^count\b| bool `)
)

func dimensionOf(expression string) (d dimension) {
	match := firstMetric.FindStringSubmatch(expression)
	name := strings.TrimSuffix(strings.TrimSuffix(match[2], "_total"), "_sum")
	if strings.Contains(name, "_bytes") {
		d.bytes++
	}
	if strings.HasSuffix(name, "_seconds") {
		d.seconds++
	}
	if match[1] != "" || strings.HasSuffix(name, "_per_second") {
		d.seconds--
	}
	return d
}

// suffixFor works a unit out from the metrics' names, so that it does not depend on what the panel says.
func suffixFor(expression string) string {
	expression = filter.ReplaceAllString(expression, "")
	if counting.MatchString(expression) {
		return countSuffix
	}
	dividend, divisor, divided := strings.Cut(expression, " / ")
	d := dimensionOf(dividend)
	if divided {
		by := dimensionOf(divisor)
		d = dimension{d.bytes - by.bytes, d.seconds - by.seconds}
	}
	switch {
	case d != dimension{}:
		return suffixes[d]
	case divided || strings.Contains(expression, "rate("):
		return "%"
	}
	return countSuffix
}

func checkUnit(expression, text string) error {
	if pattern := `^-?\d+(\.\d+)?(e-\d+)?` + suffixFor(expression) + `$`; !regexp.MustCompile(pattern).MatchString(text) {
		return fmt.Errorf("%q does not match %s, the unit of %s", text, pattern, expression)
	}
	return nil
}
