package daemon

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A visit is the work of reading one container once.
type visit struct {
	*reader
	pod       *discover.Pod
	container discover.Container
	reading   *containerReading

	live    selection
	lives   map[string]bool
	subject report.Subject
	pids    []int // of the live processes; 0 for one that is not visible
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
		v.subject.Add(report.Process{ID: segment.Name}, nil)
	default:
		v.addProcess(processOf(segment))
	}
	reading.everReported = true
}

func (v *visit) addProcess(p process) {
	v.reading.tracker.judge(&p)
	v.reading.readable++
	v.subject.Add(p.Process, v.knownNames(p))
	v.live.add(p)
	v.lives[p.ID], v.pids = true, append(v.pids, p.PID)
}

// knownNames never waits. It leaves a site out until its names are known, so that its series never
// change their label.
func (v *visit) knownNames(p process) symbolize.Namer {
	names, err := v.reading.tracker.namesFor(v.Namer, p.PID)
	if err != nil {
		v.Log.Debug("cannot see a container's files, so its stacks have no names", "container", v.reading.tracker.key.String(), "error", err)
	}
	if names == nil {
		return nil
	}
	return func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		named := make([][]symbolize.Frame, len(stacks))
		for i := range stacks {
			if frames, complete := names.Known(stacks[i : i+1]); complete {
				named[i] = frames[0]
			}
		}
		return named, nil
	}
}

// conclude draws the consequences of a finished reading.
func (v *visit) conclude(ctx context.Context) {
	reading, tracker := v.reading, v.reading.tracker
	whole := report.Build(v.identify(v.pod, v.container.Name, v.container.ID, reading.state()), &v.subject, time.Now())
	reading.report = report.Outline(whole)

	complete := reading.unreadable == 0 && (reading.dirErr == nil || errors.Is(reading.dirErr, fs.ErrNotExist))
	if complete && v.container.Life == discover.LifeUnknown {
		v.postmortems.start(ctx, tracker.vanished(v.pod, v.lives))
	}
	tracker.announce(&v.findings, whole, v.Interval)
	if reading.readable == 0 {
		return
	}
	tracker.remember(reading.report.Summary, v.live.all(), v.lives, complete)
	if died, runID := tracker.takeNameless(); died != nil {
		// A restarted container has the same image, and a file whose build id differs is not used.
		died.names = v.Namer.NewContainer()
		_ = died.names.Attach(runID, []int{slices.Max(v.pids)})
		v.postmortems.start(ctx, died)
	}
}

// urgent is true of a container that may be dead before the next full pass.
func (c *containerReading) urgent(container discover.Container) bool {
	if c == nil {
		return false
	}
	forecast := c.report.Summary.Forecast
	nearLimit := forecast.GetLimitSource() == agentv1.LimitCgroup && forecast.ExhaustionSeconds != nil && *forecast.ExhaustionSeconds < youth.Seconds()
	return nearLimit || c.tracker.goHeaps.askedWithin(youth) || container.Injected() && time.Since(container.Started) < youth
}
