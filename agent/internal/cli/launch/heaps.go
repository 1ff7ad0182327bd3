package launch

import (
	"fmt"
	"net/http"
	"sync"

	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/symbolize"
)

// familyHeaps serves one profile of a command and its descendants. Its symbolizers are not those of
// the metrics, which must never wait for DWARF.
type familyHeaps struct {
	family *process.Family

	mutex       sync.Mutex
	symbolizers map[string]*symbolize.Symbolizer
}

func (h *familyHeaps) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	heaps, err := h.read(pprof.AsksForLifetimes(request.URL.Query()))
	if err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	response.Header().Set("Content-Type", "application/octet-stream")
	_ = pprof.Write(response, heaps...)
}

func (h *familyHeaps) read(lifetimes bool) ([]pprof.Process, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	members, err := h.family.Members()
	if err != nil {
		return nil, err
	}
	var heaps []pprof.Process
	symbolizers := map[string]*symbolize.Symbolizer{}
	for _, member := range members {
		snapshot, err := member.PID.Snapshot()
		if err != nil {
			continue
		}
		if lifetimes {
			snapshot.Survey = member.PID.Survey()
		}
		id := fmt.Sprint(member, snapshot.Header.StartedUnixMs)
		names := h.symbolizers[id]
		if names == nil {
			names = symbolize.New(member.PID.Path("root"), symbolize.Options{DebugInfo: true, Executable: member.PID.Path("exe")})
		}
		symbolizers[id] = names
		heaps = append(heaps, pprof.Process{Snapshot: snapshot, Frames: names.Stacks(snapshot.Mappings, pprof.Stacks(snapshot))})
	}
	h.symbolizers = symbolizers
	return heaps, nil
}
