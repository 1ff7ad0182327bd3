package shmtest

import "oakum.io/oakum/agent/internal/shm"

// History returns a snapshot taken at uptimeSeconds, with one site for each function from seconds to
// live bytes. Site i has the one frame i+1.
func History(uptimeSeconds int, sites ...func(seconds float64) float64) *shm.Snapshot {
	snapshot := &shm.Snapshot{Totals: shm.Totals{UptimeMs: uint64(uptimeSeconds) * 1000, Mode: shm.ModeTolerate}}
	for i, live := range sites {
		snapshot.Sites = append(snapshot.Sites, shm.Site{
			ID: uint64(i), FrameCount: 1, Frames: [shm.MaxFrames]uint64{uint64(i) + 1},
			LiveBytes: uint64(live(float64(uptimeSeconds))),
		})
	}
	for level, step := 0, 1; level < shm.HistoryLevels; level, step = level+1, step*10 {
		for index := range shm.HistoryPoints {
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
