package pprof_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/export/pprof"
)

func TestTheRouteThatAlloyPullsHasOnlyGosSampleTypes(t *testing.T) {
	var file bytes.Buffer
	whole := &profile.Profile{Sample: []*profile.Sample{{Value: []int64{1, 2, 3, 4, 5}}}}
	for range 5 {
		whole.SampleType = append(whole.SampleType, &profile.ValueType{Type: "space", Unit: "bytes"})
	}
	if err := whole.Write(&file); err != nil {
		t.Fatal(err)
	}
	for route, want := range map[string]int{"heap": 5, "allocs": 4} {
		response := httptest.NewRecorder()
		pprof.Answer(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/debug/pprof/"+route, nil), file.Bytes())
		if got, err := profile.Parse(response.Body); err != nil || len(got.SampleType) != want || got.Sample[0].Value[3] != 4 {
			t.Errorf("%s gives %v: %v", route, got, err)
		}
	}
}
