package mutate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	modeObserve  = "observe"
	modeTolerate = "tolerate"
	modeReclaim  = "reclaim"
	scanOff      = "off"

	// The allocator would take a longer one for a mistake, and use its default.
	longestStaleAfter = 14 * 24 * time.Hour
)

var (
	modes = []string{modeObserve, modeTolerate, modeReclaim}
	scans = []string{"auto", "request", scanOff}
)

// settings are a pod's annotations, laid over the cluster's defaults.
type settings struct {
	mode             string
	modeChosen       bool
	containers       []string // nil means all
	memoryTarget     contract.Size
	spillLimit       contract.Size
	staleAfter       time.Duration
	compact          bool
	compactChosen    bool
	pythonMalloc     bool
	quarantine       bool
	quarantineChosen bool
	scan             string // empty leaves it to the allocator
	scanChosen       bool
}

// readSettings returns one problem for each bad annotation.
func readSettings(pod *corev1.Pod, config Config) (chosen settings, problems []string) {
	chosen = settings{mode: config.Mode, spillLimit: config.SpillLimit, quarantine: config.Quarantine, scan: config.Scan}
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if !strings.HasPrefix(key, "oakum.io/") {
			continue
		}
		value := pod.Annotations[key]
		if err := chosen.read(pod, key, contract.Trim(value)); err != nil {
			problems = append(problems, fmt.Sprintf("not injected: annotation %s is %.40q: %v", key, value, err))
		}
	}
	return chosen, problems
}

func (s *settings) read(pod *corev1.Pod, key, value string) (err error) {
	switch key {
	case contract.AnnotationMode:
		if s.mode, s.modeChosen = strings.ToLower(value), true; !slices.Contains(modes, s.mode) {
			return errors.New("write observe, tolerate or reclaim")
		}
	case contract.AnnotationContainers:
		return s.readContainers(pod, value)
	case contract.AnnotationMemoryTarget:
		err = s.memoryTarget.Set(value)
	case contract.AnnotationSpillLimit:
		s.spillLimit, err = parseSpillLimit(value)
	case contract.AnnotationStaleAfter:
		s.staleAfter, err = contract.ParseDuration(value)
		if err != nil || s.staleAfter < time.Second {
			return errors.New("write a duration of at least 1s, such as 30s or 5m")
		}
	case contract.AnnotationCompact:
		s.compact, err = parseSwitch(value)
		s.compactChosen = true
	case contract.AnnotationPythonMalloc:
		s.pythonMalloc, err = parseSwitch(value)
	case contract.AnnotationQuarantine:
		s.quarantine, err = parseSwitch(value)
		s.quarantineChosen = true
	case contract.AnnotationScan:
		s.scan, s.scanChosen = strings.ToLower(value), true
		// YAML reads a bare off as false.
		if on, isSwitch := contract.ParseSwitch(value); isSwitch && !on {
			s.scan = scanOff
		}
		if !slices.Contains(scans, s.scan) {
			return errors.New("write auto, request or off")
		}
	case contract.AnnotationKillSwitch:
		_, err = parseSwitch(value)
	case contract.AnnotationInjected, contract.AnnotationSkipped:
	case contract.LabelInject:
		return errors.New("it must be a label")
	default:
		// Ignoring a misspelt "mode: observe" would put a heap on disk against its owner's wish.
		return errors.New("there is no such annotation")
	}
	return err
}

func (s *settings) readContainers(pod *corev1.Pod, value string) error {
	s.containers = contract.SplitList(value)
	if len(s.containers) == 0 {
		return errors.New("name at least one container")
	}
	known := map[string]bool{}
	for i := range pod.Spec.Containers {
		known[pod.Spec.Containers[i].Name] = true
	}
	for _, name := range s.containers {
		if !known[name] {
			return fmt.Errorf("spec.containers has no %.63q", name)
		}
	}
	return nil
}

func parseSwitch(value string) (bool, error) {
	on, ok := contract.ParseSwitch(value)
	if !ok {
		return false, errors.New("write true or false")
	}
	return on, nil
}
