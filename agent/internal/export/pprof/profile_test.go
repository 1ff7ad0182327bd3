package pprof_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/symbolize"
)

func written(t *testing.T) []byte {
	stack := []symbolize.Frame{
		{Function: "add<\"&'>\n\x1b[2J\xff", File: "cart.cc", Line: 7, Inlined: true, Module: "/shop", BuildID: "ab", Offset: 0x10},
		{Function: "checkout", File: "shop.cc", Line: 9, Module: "/shop", BuildID: "ab", Offset: 0x10},
		{Module: "/libc.so.6", BuildID: "cd", Offset: 0x10},
		{Offset: 0x7f00},
	}
	process := func(site abi.Site) pprof.Process {
		return pprof.Process{Snapshot: &abi.Snapshot{Sites: []abi.Site{site}}, Frames: [][]symbolize.Frame{stack}}
	}
	var out bytes.Buffer
	if err := pprof.Write(&out,
		process(abi.Site{AllocatedObjectsTotal: 1, AllocatedBytesTotal: 2, LiveObjects: 3, LiveBytes: 4, StaleBytes: 5}),
		process(abi.Site{LiveBytes: math.MaxUint64})); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestProcessesShareLocationsAndKeepTheirValuesAndHarmlessNames(t *testing.T) {
	p, err := profile.ParseData(written(t))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for i, kind := range p.SampleType {
		got = append(got, fmt.Sprintf("%s %s %d %d", kind.Type, kind.Unit, p.Sample[0].Value[i], p.Sample[1].Value[i]))
	}
	for _, location := range p.Sample[1].Location {
		if m := location.Mapping; m != nil {
			got = append(got, fmt.Sprintf("%s %s %t", m.File, m.BuildID, m.HasFunctions))
		}
		got = append(got, fmt.Sprintf("%#x", location.Address))
		for _, line := range location.Line {
			got = append(got, fmt.Sprintf("%s %s:%d", line.Function.Name, line.Function.Filename, line.Line))
		}
	}
	want := []string{
		"alloc_objects count 1 0", "alloc_space bytes 2 0", "inuse_objects count 3 0", "inuse_space bytes 4 9223372036854775807", "stale_space bytes 5 0",
		"/shop ab true", "0x10", "add<\"&'>\ufffd\ufffd[2J\ufffd cart.cc:7", "checkout shop.cc:9", "/libc.so.6 cd false", "0x10", "0x7f00",
	}
	if !slices.Equal(got, want) || len(p.Location) != 3 {
		t.Errorf("got %q in %d locations", got, len(p.Location))
	}
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}

func TestADamagedProfileIsRefusedOrCopiedToAValidOne(t *testing.T) {
	reader, _ := gzip.NewReader(bytes.NewReader(written(t)))
	intact, _ := io.ReadAll(reader)
	random, copied := rand.New(rand.NewPCG(1, 1)), 0
	for range 200 {
		damaged := slices.Clone(intact)
		damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
		var out bytes.Buffer
		if _, _, err := pprof.Resolve(&out, gzipped(damaged), symbolize.New("", symbolize.Options{})); err == nil {
			if _, err := profile.Parse(&out); err != nil {
				t.Fatal(err)
			}
			copied++
		}
	}
	if copied == 0 || copied == 200 {
		t.Errorf("%d were copied", copied)
	}
}

func TestAProfileThatInflatesPastTheLimitIsRefused(t *testing.T) {
	bomb := bytes.Repeat(gzipped(make([]byte, 1<<20)), 4096)
	if _, _, err := pprof.Resolve(io.Discard, bomb, nil); !strings.Contains(fmt.Sprint(err), "inflates to over") {
		t.Errorf("got %v", err)
	}
}
