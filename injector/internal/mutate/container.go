package mutate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	envMode         = "OAKUM_MODE"
	envMemoryTarget = "OAKUM_MEMORY_TARGET"
	envStaleAfter   = "OAKUM_STALE_AFTER"
	envCompact      = "OAKUM_COMPACT"
	envQuarantine   = "OAKUM_QUARANTINE"
	envScan         = "OAKUM_SCAN"
	envStatsDir     = "OAKUM_STATS_DIR"
	envSpillDir     = "OAKUM_SPILL_DIR"
	envSpillLimit   = "OAKUM_SPILL_LIMIT"
)

// configure gives a container its directories and the allocator's settings.
func (in *injection) configure(container *corev1.Container) {
	// The kubelet makes a subPath with the mode of its volume, 0777 for an emptyDir, so any user can
	// write there, and no container sees another's files.
	addMount(container, corev1.VolumeMount{Name: contract.VolumeStats, MountPath: contract.StatsDir(container.Name), SubPath: container.Name})
	addMount(container, in.libraryMount())

	defaultEnv(container, envStatsDir, contract.StatsDir(container.Name))
	// The allocator's own default stays unsaid, so as not to override an image or envFrom that observes.
	if in.settings.modeChosen || in.settings.mode != modeTolerate {
		defaultEnv(container, envMode, in.settings.mode)
	}
	if target := in.settings.memoryTarget; target != 0 {
		defaultEnv(container, envMemoryTarget, target.String())
		if target < contract.LeastLikelyTarget {
			in.warn("%s is only %d bytes, so container %.63q will spill all it can; is a unit missing?", contract.AnnotationMemoryTarget, target, container.Name)
		}
		if limit := container.Resources.Limits.Memory(); !limit.IsZero() && limit.CmpInt64(int64(target)) <= 0 {
			in.warn("%s is not below the memory limit of container %.63q, %s", contract.AnnotationMemoryTarget, container.Name, limit)
		}
	} else if share := in.sharedLimitBytes(container); share != 0 {
		// The part of a limit that the allocator itself would take for its target.
		defaultEnv(container, envMemoryTarget, contract.Size(max(share/5*4/mebibyte, 1)*mebibyte).String())
	}
	if in.settings.staleAfter != 0 {
		defaultEnv(container, envStaleAfter, fmt.Sprintf("%dms", min(in.settings.staleAfter, longestStaleAfter).Milliseconds()))
		if in.settings.staleAfter > longestStaleAfter {
			in.warn("%s is lowered to 14d for container %.63q, which is the most that it can be", contract.AnnotationStaleAfter, container.Name)
		}
	}
	if in.settings.compactChosen {
		defaultEnv(container, envCompact, strconv.FormatBool(in.settings.compact))
	}
	if in.settings.quarantineChosen || in.settings.quarantine {
		defaultEnv(container, envQuarantine, strconv.FormatBool(in.settings.quarantine))
	}
	// A pod that turns compaction off expects no pause, which the cluster's default must not bring back.
	if unpaused := in.settings.compactChosen && !in.settings.compact; in.settings.scanChosen || in.settings.scan != "" && !unpaused {
		defaultEnv(container, envScan, in.settings.scan)
	}
	if in.settings.pythonMalloc {
		defaultEnv(container, "PYTHONMALLOC", "malloc")
	}
	if !strings.EqualFold(contract.Trim(envValue(container, envMode)), modeObserve) {
		in.configureSpill(container)
	} else if in.settings.scanChosen && in.settings.scan != scanOff {
		in.warn("%s has no effect on container %.63q, whose mode is observe", contract.AnnotationScan, container.Name)
	}
}

// findEnv returns the entry that takes effect, which is the last of its name.
func findEnv(container *corev1.Container, name string) *corev1.EnvVar {
	for i := len(container.Env) - 1; i >= 0; i-- {
		if container.Env[i].Name == name {
			return &container.Env[i]
		}
	}
	return nil
}

// envValue is empty for a variable that is unset, or set by valueFrom.
func envValue(container *corev1.Container, name string) string {
	if entry := findEnv(container, name); entry != nil {
		return entry.Value
	}
	return ""
}

// defaultEnv sets a variable unless the container sets it itself.
func defaultEnv(container *corev1.Container, name, value string) {
	if findEnv(container, name) == nil {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

func addMount(container *corev1.Container, mount corev1.VolumeMount) {
	if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath }) {
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
}

func (in *injection) addInitContainer(container corev1.Container) {
	spec := &in.pod.Spec
	if !slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name }) {
		spec.InitContainers = append(spec.InitContainers, container)
	}
}
