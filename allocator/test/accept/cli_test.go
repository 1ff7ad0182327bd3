//go:build accept

package accept

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

type stats struct {
	Active     bool   `json:"active"`
	Live       size   `json:"live_bytes"`
	Footprint  size   `json:"footprint_bytes"`
	Stale      size   `json:"stale_bytes"`
	Unknown    size   `json:"staleness_unknown_bytes"`
	Shortage   string `json:"shortage"`
	Spilled    size   `json:"spilled_bytes"`
	Evicted    size   `json:"evicted_bytes_total"`
	SpillState string `json:"spill_state"`
	Pauses     int64  `json:"pauses_total"`
}

type forecast struct {
	Seconds             float64 `json:"exhaustion_seconds"`
	SecondsWithoutOakum float64 `json:"exhaustion_without_oakum_seconds"`
}

type site struct {
	Stack  []frame `json:"stack"`
	Live   size    `json:"live_bytes"`
	Growth float64 `json:"growth_bytes_per_second"`
}

type frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// in reports whether the stack passes through a function of workloads/sites.h.
func (s site) in(function string) bool {
	return slices.ContainsFunc(s.Stack, func(f frame) bool {
		return strings.Contains(f.Function, "workload::"+function) &&
			strings.HasSuffix(f.File, "sites.h") && f.Line > 0
	})
}

func (w *workload) oakum(command string, flags ...string) ([]byte, error) {
	cmd := exec.CommandContext(w.t.Context(), program("oakum"),
		append([]string{command, strconv.Itoa(w.pid)}, flags...)...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("oakum %s: %w: %s", command, err, &complaint)
	}
	return output, nil
}

func (w *workload) oakumJSON(command string, result any) error {
	output, err := w.oakum(command, "--json")
	if err != nil {
		return err
	}
	return json.Unmarshal(output, result)
}

func (w *workload) leaks() ([]site, error) {
	var report struct {
		Sites []site `json:"sites"`
	}
	err := w.oakumJSON("leaks", &report)
	return report.Sites, err
}

func (w *workload) forecast() (forecast, error) {
	var report struct {
		Forecast forecast `json:"forecast"`
	}
	err := w.oakumJSON("leaks", &report)
	return report.Forecast, err
}

// awaitStats waits for stats that satisfy the check. They are up to a second old.
func (w *workload) awaitStats(check func(stats) error) stats {
	w.t.Helper()
	var s stats
	eventually(w.t, 30*time.Second, func() error {
		if err := w.oakumJSON("stats", &s); err != nil {
			return err
		}
		if !s.Active {
			return errors.New("oakum stats says that the allocator is not active")
		}
		return check(s)
	})
	return s
}

// statsAgreeWithKernel checks the allocator's account of a workload that has stopped leaking.
func (w *workload) statsAgreeWithKernel(leaked size) {
	w.t.Helper()
	const footprintTolerance = 4 * mib
	var kernel size
	s := w.awaitStats(func(s stats) error {
		kernel = w.footprint().total()
		// The hot set's table adds half as much again when its objects are small.
		least, most := leaked+hotSet, leaked+leaked/50+2*hotSet
		switch {
		case max(s.Footprint-kernel, kernel-s.Footprint) > footprintTolerance:
			return fmt.Errorf("oakum stats gives a footprint of %v, and the kernel %v", s.Footprint, kernel)
		case s.Live < least || s.Live > most:
			return fmt.Errorf("oakum stats gives %v live, not %v to %v", s.Live, least, most)
		case s.Spilled > s.Live || s.Spilled > w.diskSpace():
			return fmt.Errorf("oakum stats gives %v spilled, of %v live and %v on disk", s.Spilled, s.Live, w.diskSpace())
		case s.Spilled+kernel < leaked:
			return fmt.Errorf("of %v leaked, oakum stats gives %v spilled, yet only %v is in RAM", leaked, s.Spilled, kernel)
		}
		return nil
	})
	w.t.Logf("oakum stats: footprint %v (target: within %v of the kernel's %v), live %v, stale %v, spilled %v",
		s.Footprint, size(footprintTolerance), kernel, s.Live, s.Stale, s.Spilled)
}
