package daemon

import (
	"bytes"
	"cmp"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/symbolize"
)

func buildProfile(processes []process, names symbolize.Namer) ([]byte, error) {
	heaps := make([]pprof.Process, len(processes))
	for i, p := range processes {
		heaps[i] = pprof.Named(p.Snapshot, names)
	}
	var file bytes.Buffer
	err := pprof.Write(&file, heaps...)
	return file.Bytes(), err
}

func buildUsage(key agentv1.Key, processes []process, names symbolize.Namer) ([]byte, error) {
	parts := make([]usage.Process, len(processes))
	for i, p := range processes {
		parts[i] = usage.Process{PID: cmp.Or(p.PID, int(p.Snapshot.Header.PID)), Snapshot: p.Snapshot, Usage: p.usage, Leaks: p.Verdict.Leaks}
		parts[i].Name(names, report.Bounded)
	}
	whole := usage.Build(parts...)
	whole.Target = key.String()
	var file bytes.Buffer
	err := whole.Save(&file)
	return file.Bytes(), err
}
