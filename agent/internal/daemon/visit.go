package daemon

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
)

// So many sites of one container are named on each pass, however many processes it has.
const maxNamedPerVisit = 64 * metrics.MaxLeakSites

// A visit is the work of reading one container once.
type visit struct {
	*reader
	pod       *discover.Pod
	container discover.Container
	reading   *containerReading

	live    roll
	lives   map[string]bool
	leaking map[string]namedLeak // by label
	named   int
	pid     int // of any live process; 0 if none is visible
}

func (v *visit) readStats(budget *statsdir.Budget) {
	reading := v.reading
	dir, err := openStats(v.pod, v.container.Name)
	if err != nil {
		reading.dirErr = err
		return
	}
	defer dir.Close()
	reading.dirErr = dir.VisitLive(budget, v.add)
	if reading.readable == 0 {
		reading.markers = dir.Markers()
	}
}

func (v *visit) add(segment statsdir.Segment) {
	reading := v.reading
	if segment.Err != nil {
		v.health.refused(refusal(segment.Err))
	}
	switch {
	case errors.Is(segment.Err, statsdir.ErrNotPlain):
		return // No process stands behind it.
	case segment.Err != nil:
		reading.unreadable++
		reading.processes = append(reading.processes, metrics.Process{ID: segment.Name})
	default:
		p := processOf(segment)
		reading.dossier.judge(&p)
		reading.readable++
		reading.processes = append(reading.processes, metrics.Process{ID: p.id, Reading: metrics.NewReading(p.Snapshot, p.Verdict, v.labeller(p))})
		v.live.add(p)
		v.lives[p.id], v.pid = true, max(v.pid, p.PID)
	}
	reading.everReported = true
}

// labeller gives "" until a site's names are known, so that its series never change their label.
func (v *visit) labeller(p process) func(stack []uint64) string {
	names, err := v.reading.dossier.namesFor(v.Namer, p.PID)
	if err != nil {
		v.Log.Debug("cannot see a container's files, so its stacks have no names", "container", v.reading.dossier.key.String(), "error", err)
	}
	if names == nil {
		return nil
	}
	return func(stack []uint64) string {
		if v.named++; v.named > maxNamedPerVisit {
			return ""
		}
		frames, complete := names.Known(p.Snapshot.Mappings, [][]uint64{stack})
		if !complete {
			return ""
		}
		label := metrics.LabelValue(symbolize.Label(frames[0]))
		position := slices.IndexFunc(p.Verdict.Leaks, func(leak analyze.Leak) bool { return slices.Equal(leak.Stack, stack) })
		if _, known := v.leaking[label]; !known && position >= 0 {
			v.leaking[label] = namedLeak{p.Verdict.Leaks[position], frames[0]}
		}
		return label
	}
}

// conclude draws the consequences of a finished reading.
func (v *visit) conclude(ctx context.Context) {
	reading, dossier := v.reading, v.reading.dossier
	overview := metrics.OverviewOf(reading.processes)
	state := reading.state()
	reading.summary = withFigures(v.identify(v.pod, v.container.Name, v.container.ID), reading.processes, overview)
	reading.summary.State, reading.summary.Reason = state.name, state.reason

	complete := reading.unreadable == 0 && (reading.dirErr == nil || errors.Is(reading.dirErr, fs.ErrNotExist))
	if complete && v.container.Life == discover.LifeUnknown {
		v.coroner.open(ctx, dossier.vanished(v.pod, v.lives))
	}
	dossier.announce(&v.findings, reading.summary, overview.Worst, v.leaking, v.Interval)
	if reading.readable == 0 {
		return
	}
	dossier.remember(reading.summary, v.live.all(), v.lives, complete)
	if died, runID := dossier.takeNameless(); died != nil {
		// A restarted container has the same image, and a file whose build id differs is not used.
		died.names = v.Namer.NewContainer()
		_ = died.names.Attach(runID, []int{v.pid})
		v.coroner.open(ctx, died)
	}
}

// urgent is true of a container that may be dead before the next full pass.
func (c *containerReading) urgent(container discover.Container) bool {
	if c == nil {
		return false
	}
	left := c.summary.Forecast.ExhaustionSeconds
	nearLimit := c.summary.Forecast.LimitSource == analyze.LimitCgroup && left != nil && *left < youth.Seconds()
	return nearLimit || time.Since(container.Started) < youth
}
