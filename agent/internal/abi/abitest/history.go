package abitest

import "oakum.io/oakum/agent/internal/abi"

// History returns a snapshot taken at uptimeSeconds, with one site for each function from seconds to
// live bytes. Site i has the one frame i+1.
func History(uptimeSeconds int, sites ...func(seconds float64) float64) *abi.Snapshot {
	snapshot := &abi.Snapshot{Totals: abi.Totals{UptimeMs: uint64(uptimeSeconds) * 1000, Mode: abi.ModeTolerate}}
	for i, live := range sites {
		snapshot.Sites = append(snapshot.Sites, abi.Site{
			ID: uint64(i), FrameCount: 1, Frames: [abi.MaxFrames]uint64{uint64(i) + 1},
			LiveBytes: uint64(live(float64(uptimeSeconds))),
		})
	}
	for level, step := 0, 1; level < abi.HistoryLevels; level, step = level+1, step*10 {
		for index := range abi.HistoryPoints {
			seconds := (uptimeSeconds/step - index) * step
			if seconds <= 0 {
				break
			}
			snapshot.Clock.UptimeMs[level][index] = uint64(seconds) * 1000
			for i, live := range sites {
				snapshot.Sites[i].HistoryKib[level][index] = uint32(live(float64(seconds)) / 1024)
			}
		}
	}
	return snapshot
}
