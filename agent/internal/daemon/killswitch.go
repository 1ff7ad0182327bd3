package daemon

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/injector/contract"
)

// However fast pods change, the switch is delivered at most this often.
const deliverySpacing = 250 * time.Millisecond

// killSwitch is the loop that keeps every container's control file in step with the two switches.
type killSwitch struct {
	Config
	health  *health
	pods    perPod[podSwitch]
	changed chan struct{}
	fleet   discover.Switch
}

type podSwitch struct {
	podTask
	// What the loop last acted on.
	pod   *discover.Pod
	fleet discover.Switch

	containers atomic.Pointer[map[string]delivery]
	allOff     atomic.Bool
}

// A delivery is what one container's control file says, and whether writing it failed.
type delivery struct{ on, failed bool }

func (p *podSwitch) container(name string) (delivery, bool) {
	if p == nil || p.containers.Load() == nil {
		return delivery{}, false
	}
	found, ok := (*p.containers.Load())[name]
	return found, ok
}

// settledOff is the usual case. A switch that is on is checked again and again, in case the file is lost.
func (p *podSwitch) settledOff() bool {
	return max(p.pod.KillSwitch, p.fleet) == discover.Off && p.busyFor() == 0 && p.allOff.Load()
}

func newKillSwitch(config Config, health *health) *killSwitch {
	return &killSwitch{Config: config, health: health, changed: make(chan struct{}, 1)}
}

func (k *killSwitch) wake() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

func (k *killSwitch) run(ctx context.Context) {
	ticks := time.Tick(k.Interval)
	for recheck := true; ; {
		k.pass(ctx, recheck)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			recheck = true
		case <-k.changed:
			recheck = false
			time.Sleep(deliverySpacing)
		}
	}
}

func (k *killSwitch) pass(ctx context.Context, recheck bool) {
	fleet := k.readFleet()
	pods := k.Pods.Pods()
	k.pods.update(pods)
	for _, pod := range pods {
		known := k.pods.get(pod)
		unchanged := known.pod == pod && known.fleet == fleet
		if ctx.Err() != nil || (unchanged && (!recheck || known.settledOff())) {
			continue
		}
		if pod.KillSwitch == discover.Undecided && (known.pod == nil || known.pod.KillSwitch != discover.Undecided) {
			k.Log.Warn(contract.AnnotationKillSwitch+" is neither true nor false, so the pod stays as it is", "namespace", pod.Namespace, "pod", pod.Name)
		}
		known.pod, known.fleet = pod, fleet
		known.run(func() { k.deliver(pod, known, max(pod.KillSwitch, fleet)) })
	}
}

func (k *killSwitch) readFleet() discover.Switch {
	if k.Fleet == nil {
		return discover.Off
	}
	if now := k.Fleet.Switch(); now != k.fleet {
		k.fleet = now
		k.health.fleetKillSwitch.Set(oneIf(now == discover.On))
		k.Log.Info(map[discover.Switch]string{
			discover.On:        "the fleet's kill switch is on",
			discover.Off:       "the fleet's kill switch is off",
			discover.Undecided: "the fleet's kill switch is not read yet, or is neither true nor false, so no pod's is turned off",
		}[now])
	}
	return k.fleet
}

func (k *killSwitch) deliver(pod *discover.Pod, known *podSwitch, wanted discover.Switch) {
	containers := make(map[string]delivery, len(pod.Containers))
	allOff := wanted == discover.Off
	for _, container := range pod.Containers {
		if !container.Injected() {
			continue
		}
		on, err := setKillSwitch(pod, container.Name, wanted)
		allOff = allOff && err == nil
		if errors.Is(err, fs.ErrNotExist) && container.Life != discover.Running {
			continue
		}
		last, _ := known.container(container.Name)
		next := delivery{on: on, failed: err != nil && (on || wanted == discover.On)}
		containers[container.Name] = next
		if next.failed {
			k.health.killSwitchFailures.Inc()
		}
		if next == last {
			continue
		}
		if log := k.Log.With("namespace", pod.Namespace, "pod", pod.Name, "container", container.Name); next.failed {
			log.Warn("cannot deliver the kill switch; will retry", "error", err)
		} else {
			log.Info("delivered the kill switch", "on", on)
		}
	}
	known.containers.Store(&containers)
	known.allOff.Store(allOff)
}

func setKillSwitch(pod *discover.Pod, container string, wanted discover.Switch) (on bool, err error) {
	dir, err := openStats(pod, container)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	if wanted == discover.Undecided {
		return dir.KillSwitchOn(), nil
	}
	if err := dir.SetKillSwitch(wanted == discover.On); err != nil {
		return dir.KillSwitchOn(), err
	}
	return wanted == discover.On, nil
}
