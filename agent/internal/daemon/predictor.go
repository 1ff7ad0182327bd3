package daemon

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// predictor is the loop that tells processes the likely lifetimes of their new sites. It runs only in
// an agent that was given a model.
type predictor struct {
	*agent
	file   *lifetime.ModelFile
	budget lifetime.Budget
	byPod  perPod[podAdvice]

	loaded                         prometheus.Gauge
	predictions, seconds, failures prometheus.Counter
}

type podAdvice struct {
	podTask
	containers map[string]*containerAdvice // by name; belongs to the podTask
}

type containerAdvice struct {
	lifetime.Advisor
	runID  string
	failed bool
}

func newPredictor(a *agent) *predictor {
	define := promauto.With(a.health.registry)
	return &predictor{
		agent: a, file: &lifetime.ModelFile{Path: a.ModelPath}, budget: lifetime.NewBudget(),
		loaded: define.NewGauge(prometheus.GaugeOpts{Name: "oakum_agent_model_loaded", Help: "1 while the agent has a lifetime model."}),
		predictions: define.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_predictions_total", Help: "Sites whose lifetime class the model predicted.",
		}),
		seconds: define.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_prediction_seconds_total", Help: "Time spent on reading surveys, waiting for their names and predicting.",
		}),
		failures: define.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_prediction_failures_total", Help: "Attempts to hand predictions to a container that failed.",
		}),
	}
}

func (p *predictor) run(ctx context.Context) {
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		if model := p.currentModel(); model != nil {
			p.pass(ctx, model)
		}
	}, p.Interval)
}

func (p *predictor) currentModel() *lifetime.Model {
	model, changed, err := p.file.Refresh()
	if err != nil {
		p.Log.Warn("cannot use the model's file", "error", err, "keeps_last_model", model != nil)
	} else if changed {
		p.Log.Info("loaded a lifetime model", "file", p.ModelPath)
	}
	p.loaded.Set(oneIf(model != nil))
	return model
}

func (p *predictor) pass(ctx context.Context, model *lifetime.Model) {
	pods := p.Pods.Pods()
	p.byPod.update(pods)
	for _, pod := range pods {
		if !p.budget.Wait(ctx) {
			return
		}
		if advice := p.byPod.get(pod); !advice.resting() {
			advice.run(func() { p.advisePod(ctx, model, pod, advice) })
		}
	}
}

func (p *predictor) advisePod(ctx context.Context, model *lifetime.Model, pod *discover.Pod, advice *podAdvice) {
	readings := p.reader.pods.get(pod)
	if readings == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lifetime.LongestWork)
	defer cancel()
	// Names come from a child process, whose work only the wall clock shows.
	defer func(started time.Time) {
		p.budget.Charge(time.Since(started))
		p.seconds.Add(time.Since(started).Seconds())
	}(time.Now())
	if advice.containers == nil {
		advice.containers = map[string]*containerAdvice{}
	}
	maps.DeleteFunc(advice.containers, func(name string, known *containerAdvice) bool {
		return !slices.ContainsFunc(pod.Containers, func(c discover.Container) bool { return c.Name == name && c.ID == known.runID })
	})
	var budget statsdir.Budget
	for _, container := range pod.Containers {
		reading := readings.container(container.Name)
		// If the control file were lost while the switch is on, a new one would turn it off.
		delivered, known := p.killSwitch.pods.get(pod).container(container.Name)
		if reading == nil || reading.readable == 0 || reading.id != container.ID || !known || delivered.on || delivered.failed {
			continue
		}
		names := reading.tracker.currentNames()
		if names == nil {
			continue
		}
		if advice.containers[container.Name] == nil {
			advice.containers[container.Name] = &containerAdvice{runID: container.ID}
		}
		own := advice.containers[container.Name]
		p.note(pod, container.Name, own, p.advise(model, pod, container.Name, own, namerOf(ctx, names), &budget))
	}
}

func (p *predictor) advise(model *lifetime.Model, pod *discover.Pod, container string, advice *containerAdvice, name lifetime.Namer, budget *statsdir.Budget) error {
	dir, err := openStats(pod, container)
	if err != nil {
		return err
	}
	defer dir.Close()
	// The reading loop reports what cannot be read.
	_ = dir.VisitSurveyed(budget, func(segment statsdir.Segment) {
		if segment.Err == nil {
			p.predictions.Add(float64(advice.Review(model, segment.Snapshot, name)))
		}
	})
	return dir.SetPredictions(advice.Conclude())
}

func (p *predictor) note(pod *discover.Pod, container string, advice *containerAdvice, err error) {
	failed := err != nil && !errors.Is(err, fs.ErrNotExist)
	if failed {
		p.failures.Inc()
	}
	if failed && !advice.failed {
		p.Log.Warn("cannot deliver predictions; will retry", "namespace", pod.Namespace, "pod", pod.Name, "container", container, "error", err)
	}
	advice.failed = failed
}

func namerOf(ctx context.Context, names *isolated.Container) lifetime.Namer {
	return func(mappings []abi.Mapping, stacks [][]uint64) [][]symbolize.Frame {
		if frames, _ := names.Awaited(ctx).Stacks(mappings, stacks); ctx.Err() == nil {
			return frames
		}
		return nil
	}
}
