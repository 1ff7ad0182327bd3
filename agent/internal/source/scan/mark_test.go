package scan_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/source/scan"
)

func mark(file []byte) (*agentv1.Report, error) { return scan.Mark(bytes.NewReader(file)) }

func TestMarkingAgreesWithAFixedPointOnRandomGraphs(t *testing.T) {
	for seed := range uint64(30) {
		h := randomHeap(rand.New(rand.NewPCG(seed, 0)), 20)
		reached := h.reached()
		want := &agentv1.Proof{}
		var siteUnreachable, siteStale uint64
		var samples []scan.SavedSample
		for i, object := range h.objects {
			siteBytes := object.bytes
			if !object.watched {
				if siteBytes = uint64(1000 * (i % 2)); siteBytes > 0 {
					samples = append(samples, scan.SavedSample{Address: object.address, SiteID: siteID, WeightBytes: siteBytes})
				}
			}
			switch {
			case object.retired:
			case !reached[object.address]:
				want.UnreachableBytes, want.UnreachableObjects, siteUnreachable = want.UnreachableBytes+object.bytes, want.UnreachableObjects+1, siteUnreachable+siteBytes
			case object.stale && object.watched:
				siteStale += object.bytes
				fallthrough
			case object.stale:
				want.ReachableStaleBytes += object.bytes
				fallthrough
			default:
				want.ReachableBytes += object.bytes
			}
		}
		got, err := mark(fileOf(t, graphOf(scan.SavedEnd{ReachableBytes: want.ReachableBytes, UnreachableBytes: want.UnreachableBytes}, append(h.records(),
			record(scan.SavedKindSamples, abitest.Encode(samples)),
			record(scan.SavedKindSites, abitest.Encode(scan.SavedSite{ID: siteID, RequestedBytes: 3, SlotBytes: 4})))...)))
		if err != nil || !proto.Equal(got.Leaks.Proof, want) || len(got.Notes) > 1 {
			t.Fatalf("seed %d: got %+v (%v), want %+v", seed, got, err, want)
		}
		if site := got.Leaks.Sites[0]; *site.UnreachableBytes != siteUnreachable*3/4 || *site.ReachableStaleBytes != siteStale*3/4 || site.Stack[0].Line != 3 {
			t.Fatalf("seed %d: got %d and %d at %v, want %d and %d", seed, *site.UnreachableBytes, *site.ReachableStaleBytes, site.Stack, siteUnreachable*3/4, siteStale*3/4)
		}
	}
}

func TestALargeObjectThatIsPartlyInUseIsStaleInPart(t *testing.T) {
	span := append(abitest.Encode(scan.SavedSpan{Start: 1 << 30, SlotBytes: 1 << 20, SlotCount: 1, BusyKib: 256}), abitest.Encode(scan.SavedSlots{Live: 1, Stale: 1})...)
	got, err := mark(fileOf(t, graphOf(scan.SavedEnd{}, record(scan.SavedKindSpan, span),
		record(scan.SavedKindPointers, abitest.Encode(scan.SavedPointer{To: 1 << 30})))))
	if err != nil || !proto.Equal(got.Leaks.Proof, &agentv1.Proof{ReachableBytes: 1 << 20, ReachableStaleBytes: 768 << 10}) {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestADisagreementWithTheProcessIsPointedOut(t *testing.T) {
	got, err := mark(fileOf(t, graphOf(scan.SavedEnd{UnreachableBytes: 5})))
	if err != nil || !strings.Contains(strings.Join(got.Notes, ""), "own marker disagrees") {
		t.Errorf("got %+v: %v", got, err)
	}
}

// The file is of cli/local/testdata/lost.cc.
func TestAFileOfTheFirstVersionStillOpens(t *testing.T) {
	file, err := os.ReadFile("testdata/version1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	got, err := mark(file)
	if err != nil || len(got.Leaks.Sites) == 0 || got.Leaks.Sites[0].Stack[0].Function != "Lose()" || got.Leaks.Proof.UnreachableBytes != 16773120 ||
		got.Leaks.Proof.ReachableStaleBytes != 10903552 || len(got.Notes) > 1 {
		t.Fatalf("got %+v: %v", got, err)
	}
}

func packed(parts ...string) []byte {
	file := bytes.NewBufferString("oakum-snapshot 1\n")
	packer, _ := gzip.NewWriterLevel(file, gzip.BestSpeed)
	for _, part := range parts {
		_, _ = io.WriteString(packer, part)
	}
	_ = packer.Close()
	return file.Bytes()
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	good := fileOf(t, graphOf(scan.SavedEnd{}))
	span := func(start, slotBytes uint64, count uint32, words ...scan.SavedSlots) []byte {
		return record(scan.SavedKindSpan, append(abitest.Encode(scan.SavedSpan{Start: start, SlotBytes: slotBytes, SlotCount: count}), abitest.Encode(words)...))
	}
	one := scan.SavedSlots{Live: 1}
	with := func(records ...[]byte) []byte { return fileOf(t, graphOf(scan.SavedEnd{}, records...)) }
	changed := func(offset int) []byte {
		graph := graphOf(scan.SavedEnd{})
		graph[offset]++
		return fileOf(t, graph)
	}
	for name, c := range map[string]struct {
		file []byte
		want error
	}{
		"an empty file":            {nil, scan.ErrForeign},
		"a program":                {append([]byte("\x7fELF"), make([]byte, 1<<16)...), scan.ErrForeign},
		"a report":                 {[]byte(`{"sites":[]}` + "\n"), scan.ErrForeign},
		"a later file":             {[]byte("oakum-snapshot 2\n"), scan.ErrNewerVersion},
		"a later graph":            {changed(8), scan.ErrNewerVersion},
		"converted line ends":      {bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n")), scan.ErrCorrupt},
		"a huge graph":             {packed(fmt.Sprintf(`{"graph_bytes":%d}`+"\n", scan.MaxGraphBytes+1)), scan.ErrTooLarge},
		"a huge heading":           {packed(slices.Repeat([]string{strings.Repeat(" ", 1<<20)}, 65)...), scan.ErrTooLarge},
		"a changed graph":          {changed(20), scan.ErrCorrupt},
		"more after the end":       {fileOf(t, append(graphOf(scan.SavedEnd{}), 0)), scan.ErrCorrupt},
		"overlapping spans":        {with(span(4096, 64, 2, one), span(4160, 64, 1, one)), scan.ErrCorrupt},
		"slots of no size":         {with(span(4096, 0, 1, one)), scan.ErrCorrupt},
		"a span that wraps round":  {with(span(4096, 1<<63, 2, one)), scan.ErrCorrupt},
		"too few bits":             {with(span(4096, 16, 65, one)), scan.ErrCorrupt},
		"an object past the span":  {with(span(4096, 16, 1, scan.SavedSlots{Live: 2})), scan.ErrCorrupt},
		"a pointer to nowhere":     {with(record(scan.SavedKindPointers, abitest.Encode(scan.SavedPointer{To: 4096}))), scan.ErrCorrupt},
		"a span after the pointer": {with(record(scan.SavedKindPointers, nil), span(4096, 16, 1, one)), scan.ErrCorrupt},
	} {
		if _, err := mark(c.file); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if err := save(io.Discard, io.NewSectionReader(bytes.NewReader(nil), 0, scan.MaxGraphBytes+1)); !errors.Is(err, scan.ErrTooLarge) {
		t.Errorf("saving a huge graph: got %v", err)
	}
}

func TestAFileThatIsCutAnywhereIsTruncated(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	file := fileOf(t, graphOf(scan.SavedEnd{}, randomHeap(random, 20).records()...))
	for i := range 30 {
		for _, length := range []int{1 + i, 1 + random.IntN(len(file)-1), len(file) - 1 - i%10} {
			if _, err := mark(file[:length]); !errors.Is(err, scan.ErrTruncated) {
				t.Fatalf("with %d of %d bytes, got %v", length, len(file), err)
			}
		}
	}
}

// The checksums are mended, as a pod would mend them.
func TestAnyGraphGivesAReportOrAnError(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 100 {
		records := slices.Concat(randomHeap(random, 2).records()...)
		records[random.IntN(1+random.IntN(len(records)))] = byte(random.Uint32())
		if got, err := mark(fileOf(t, graphOf(scan.SavedEnd{}, records))); err == nil && got.Leaks.Proof == nil ||
			err != nil && !errors.Is(err, scan.ErrCorrupt) && !errors.Is(err, scan.ErrTruncated) {
			t.Fatalf("got %+v: %v", got, err)
		}
	}
}

// Pointers lead anywhere, which is the worst case for the caches.
func BenchmarkMark(b *testing.B) {
	for _, spans := range []int{8000, 80000} {
		h := randomHeap(rand.New(rand.NewPCG(1, 0)), spans)
		file := fileOf(b, graphOf(scan.SavedEnd{}, h.records()...))
		b.Run(fmt.Sprint(len(h.pointers), " pointers"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := mark(file); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
