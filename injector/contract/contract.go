// Package contract holds the names by which the injector, the agent and users speak about a pod.
// Imports: none.
package contract

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// LabelInject opts a namespace or a pod in with "true". On a pod, "false" opts out.
const LabelInject = "oakum.io/inject"

// Annotations that users set on a pod.
const (
	AnnotationMode         = "oakum.io/mode"
	AnnotationContainers   = "oakum.io/containers"
	AnnotationMemoryTarget = "oakum.io/memory-target"
	AnnotationSpillLimit   = "oakum.io/spill-limit"
	AnnotationStaleAfter   = "oakum.io/stale-after"
	AnnotationCompact      = "oakum.io/compact"
	AnnotationQuarantine   = "oakum.io/quarantine"
	AnnotationScan         = "oakum.io/scan"
	AnnotationPythonMalloc = "oakum.io/python-malloc"
	// AnnotationKillSwitch drops a running pod to observe mode while it is "true".
	AnnotationKillSwitch = "oakum.io/kill-switch"
)

// Annotations that the injector writes. Read them with ReadRecord.
const (
	AnnotationInjected = "oakum.io/injected" // "app,worker"
	AnnotationSkipped  = "oakum.io/skipped"  // "proxy=not_selected"
)

// KillSwitchKey is the ConfigMap key that drops the whole fleet to observe mode while it is "true".
const KillSwitchKey = "kill-switch"

// EncryptionVariable tells the allocator whether it may spill in clear text, by one of the values below.
const (
	EncryptionVariable = "OAKUM_SPILL_ENCRYPTION"
	EncryptionRequired = "required"
	EncryptionOff      = "off"
)

// Volumes that the injector adds. A pod in observe mode has no spill volume.
const (
	VolumeLib     = "oakum-lib"
	VolumePreload = "oakum-preload"
	VolumeStats   = "oakum-stats"
	VolumeSpill   = "oakum-spill"
)

// Paths in an injected container. Each container has a subdirectory, named after it, of the stats
// volume and of the spill volume.
const (
	LibMount     = "/oakum/lib"
	PreloadMount = "/oakum/preload"
	StatsMount   = "/oakum/stats"
	SpillMount   = "/oakum/spill"
	LibraryName  = "liboakum.so"
	LibraryPath  = LibMount + "/" + LibraryName
)

// Containers that the injector adds.
const (
	InstallContainer       = "oakum-install"
	InspectContainerPrefix = "oakum-inspect-"
	SidecarContainer       = "oakum-agent"
)

// StatsDir is a container's OAKUM_STATS_DIR.
func StatsDir(container string) string { return path.Join(StatsMount, container) }

// SpillDir is a container's OAKUM_SPILL_DIR.
func SpillDir(container string) string { return path.Join(SpillMount, container) }

// SkipReason says why a container of a pod that opted in was left alone. It is fit for a metric label.
type SkipReason string

// Every SkipReason.
const (
	SkipNotSelected   SkipReason = "not_selected"   // AnnotationContainers does not name it, or it is a platform's sidecar
	SkipBadAnnotation SkipReason = "bad_annotation" // the admission warning names the annotation
	SkipConflict      SkipReason = "conflict"       // one of our names or paths is already in use, or may be forbidden
	SkipNotLinux      SkipReason = "not_linux"
	SkipSandboxed     SkipReason = "sandboxed" // gVisor or Kata
	SkipUnknown       SkipReason = "unknown"   // recorded by another version, or edited
)

// Record is what the injector did to a pod.
type Record struct {
	Injected []string
	Skipped  map[string]SkipReason
}

// ReadRecord reads a pod's annotations. They are untrusted: check the names against the pod's spec.
func ReadRecord(annotations map[string]string) Record {
	record := Record{Injected: SplitList(annotations[AnnotationInjected]), Skipped: map[string]SkipReason{}}
	for _, entry := range SplitList(annotations[AnnotationSkipped]) {
		container, text, _ := strings.Cut(entry, "=")
		switch reason := SkipReason(text); reason {
		case SkipNotSelected, SkipBadAnnotation, SkipConflict, SkipNotLinux, SkipSandboxed:
			record.Skipped[container] = reason
		default:
			record.Skipped[container] = SkipUnknown
		}
	}
	return record
}

// Write replaces the record in a pod's annotations.
func (r Record) Write(annotations map[string]string) {
	var skipped []string
	for _, container := range slices.Sorted(maps.Keys(r.Skipped)) {
		skipped = append(skipped, container+"="+string(r.Skipped[container]))
	}
	for key, list := range map[string][]string{AnnotationInjected: r.Injected, AnnotationSkipped: skipped} {
		if len(list) == 0 {
			delete(annotations, key)
		} else {
			annotations[key] = strings.Join(list, ",")
		}
	}
}

// SplitList splits an annotation's value at commas and white space.
func SplitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}

// Trim drops what a file or an editor leaves around a value: white space and a byte order mark.
func Trim(value string) string { return strings.Trim(value, " \t\n\v\f\r\ufeff") }

// ParseSwitch reads a yes-or-no value as people type it; ok is false if it is neither.
func ParseSwitch(value string) (on, ok bool) {
	switch strings.ToLower(Trim(value)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}
