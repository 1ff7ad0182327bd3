// Package doctor checks a machine or a cluster, and says what will and will not work there. It changes
// nothing in either.
// Imports: abi, cli/launch, injector/contract, report, source/executable, source/goheap, source/scan, source/statsdir.
package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"oakum.io/oakum/agent/internal/report"
)

// Status is the outcome of a check.
type Status string

// Every Status, from best to worst.
const (
	OK        Status = "ok"
	Warning   Status = "warning"   // it works, with the limit that the message names
	Unchecked Status = "unchecked" // the doctor could not find out
	Failed    Status = "failed"
)

var bestToWorst = []Status{OK, Warning, Unchecked, Failed}

// Check is one finding.
type Check struct {
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Message string `json:"message"`
}

// Report is all findings, and the worst status among them.
type Report struct {
	Status Status  `json:"status"`
	Checks []Check `json:"checks"`
}

// A verdict is a check without its name.
type verdict struct {
	status  Status
	message string
}

func (s Status) because(format string, arguments ...any) verdict {
	return verdict{s, fmt.Sprintf(format, arguments...)}
}

func (r *Report) add(name string, v verdict) {
	r.Checks = append(r.Checks, Check{name, v.status, v.message})
	if slices.Index(bestToWorst, v.status) > slices.Index(bestToWorst, r.Status) {
		r.Status = v.status
	}
}

// Names returns the checks that have this status.
func (r *Report) Names(status Status) []string {
	var names []string
	for _, check := range r.Checks {
		if check.Status == status && !slices.Contains(names, check.Name) {
			names = append(names, check.Name)
		}
	}
	return names
}

// WriteText writes one line for each check.
func (r *Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, check := range r.Checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", check.Status, check.Name, report.Printable(check.Message))
	}
	return table.Flush()
}

// some keeps a message short in a cluster of any size.
func some(names []string) string {
	const shown = 5
	names = slices.Sorted(slices.Values(names))
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func size(bytes uint64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
}
