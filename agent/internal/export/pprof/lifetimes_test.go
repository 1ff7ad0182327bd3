package pprof_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/symbolize"
)

func TestASurveyChangesNoTotalAndOutlastsSymbolizing(t *testing.T) {
	stack := []symbolize.Frame{
		{Function: "add", Inlined: true, Module: "/shop", Offset: 0x10}, {Function: "checkout", Module: "/shop", Offset: 0x10},
		{File: "nameless.c", Module: "/shop", Offset: 0x20}, {Module: "/libc.so.6", Offset: 0x10},
	}
	snapshot := &abi.Snapshot{Sites: []abi.Site{{AllocatedObjectsTotal: 1, LiveBytes: 4}}, Survey: []abi.SiteLifetime{
		{SlotBytes: 48, Measured: abi.LifetimeImmortal, Predicted: abi.LifetimeLonger, Samples: 3, AllocatedObjectsTotal: 900, LiveBytes: 7}, {},
	}}
	var file, symbolized bytes.Buffer
	if err := pprof.Write(&file, pprof.Process{Snapshot: snapshot, Frames: [][]symbolize.Frame{stack, stack, nil}}); err != nil {
		t.Fatal(err)
	}
	if _, _, err := pprof.Resolve(&symbolized, file.Bytes(), symbolize.New("", symbolize.Options{})); err != nil {
		t.Fatal(err)
	}
	want := []pprof.SurveyedSite{{
		Frames:    []symbolize.Frame{stack[1], {Module: "/shop", Offset: 0x20}, stack[3]},
		SlotBytes: 48, Measured: abi.LifetimeImmortal, Predicted: abi.LifetimeLonger, Samples: 3, Allocations: 900,
	}, {Frames: []symbolize.Frame{}}}
	for _, data := range [][]byte{file.Bytes(), symbolized.Bytes()} {
		if got, err := pprof.ReadSurvey(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
		parsed, err := profile.ParseData(data)
		if err != nil {
			t.Fatal(err)
		}
		if counted := parsed.Compact().Sample; len(counted) != 1 || !slices.Equal(counted[0].Value, []int64{1, 0, 0, 4, 0}) || len(counted[0].Label) > 0 {
			t.Errorf("pprof counts %v", counted)
		}
	}
}
