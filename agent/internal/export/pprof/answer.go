package pprof

import (
	"net/http"
	"path"

	pprof "github.com/google/pprof/profile"
)

// A Go program's heap has this many sample types. Grafana Alloy, which pulls /allocs, drops a profile with more.
const typesOfGo = 4

// Answer sends a collector a profile that we wrote. At /allocs it leaves out the stale bytes.
func Answer(response http.ResponseWriter, request *http.Request, file []byte) {
	response.Header().Set("Content-Type", "application/octet-stream")
	if path.Base(request.URL.Path) != "allocs" {
		_, _ = response.Write(file)
		return
	}
	profile, err := pprof.ParseData(file)
	if err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	kept := min(len(profile.SampleType), typesOfGo)
	profile.SampleType = profile.SampleType[:kept]
	for _, sample := range profile.Sample {
		sample.Value = sample.Value[:kept]
	}
	_ = profile.Write(response)
}
