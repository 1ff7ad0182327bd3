package history

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
)

var (
	web  = agentv1.Key{Namespace: "shop", Pod: "web-0", Container: "app"}
	noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, config Config) *Store {
	t.Helper()
	store, err := Open(config)
	must(t, err)
	return store
}

func files(t *testing.T, dir string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	return found
}

// sampleRecord and sampleTrail are what testdata/version1 holds.
func sampleRecord(key agentv1.Key) Record {
	notes := []string{"A note."}
	return Record{Profile: []byte{0x1f, 0x8b}, Report: &agentv1.Report{
		Summary: &agentv1.Container{
			Namespace: key.Namespace, Pod: key.Pod, Container: key.Container, PodUid: "uid", ContainerId: "id", Workload: "web", WorkloadKind: "StatefulSet", Node: "node",
			State: agentv1.StateEnded, Reason: agentv1.EndedOOMKilled,
			Ended:     &agentv1.Ending{At: timestamppb.New(noon), Reason: agentv1.EndedOOMKilled, ExitCode: new(int32(137))},
			Processes: 1, Taken: timestamppb.New(noon), LiveBytes: 1, FootprintBytes: 2, StaleBytes: 3, SpilledBytes: 4,
			Memory:   &agentv1.Memory{Basis: agentv1.BasisCgroup, TotalBytes: 15, InUseBytes: 1, StaleBytes: 2, FragmentationBytes: 3, AllocatorCacheBytes: 4, OutsideMallocBytes: 5},
			Forecast: &agentv1.Forecast{LimitBytes: 16, LimitSource: agentv1.LimitCgroup, GrowthBytesPerSecond: 1, ExhaustionSeconds: new(2.0), ExhaustionWithoutOakumSeconds: new(0.0)},
			Leaks:    &agentv1.LeakTotals{Sites: 1, LiveBytes: 9, GrowthBytesPerSecond: 2, WorstSite: "grow (a.c:3)"},
		},
		Stats: &agentv1.Stats{Pid: 1, Command: "web", Active: true, LiveBytes: 1, SizeClasses: []*agentv1.SizeClass{{SlotBytes: 16, LiveBytes: 32}}},
		Leaks: &agentv1.Leaks{Sites: []*agentv1.Site{{
			Stack:     []*agentv1.Frame{{Function: "grow<\"\n>", File: "a.c", Line: 3, Inlined: true}, {Module: "/app", Offset: "0x10", BuildId: "ab"}},
			LiveBytes: 9, StaleBytes: 4, GrowthBytesPerSecond: 2, Growing: true, LiveObjects: 3,
		}}},
		Notes: notes, History: Messages(sampleTrail().Points),
	}}
}

func sampleTrail() Trail {
	return Trail{
		PodUID: "uid", Points: []Point{{At: noon, TotalBytes: 1, LiveBytes: 2, StaleBytes: 3, SpilledBytes: 4}},
		Cycles: analyze.Cycles{Tracks: []*analyze.Track{{Process: "1-1.oakum@5", Stack: []uint64{1 << 63}, Hours: []analyze.Hour{{Number: 1, LowKib: 2, HighKib: 3}}}}},
	}
}

func same(a, b Record) bool {
	return proto.Equal(a.Report, b.Report) && bytes.Equal(a.Profile, b.Profile)
}

func holdsTheSamples(t *testing.T, store *Store) {
	t.Helper()
	record, err := store.Record(web)
	summary, _ := store.Summary(web)
	if want := sampleRecord(web); err != nil || !same(record, want) || !proto.Equal(summary, want.Report.Summary) {
		t.Errorf("got %+v, %+v, %v", record.Report, summary, err)
	}
	if trail := store.Trail(web, "uid"); !reflect.DeepEqual(trail, sampleTrail()) {
		t.Errorf("got %+v", trail)
	}
}

func TestFilesOfVersion1StillOpen(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	holdsTheSamples(t, open(t, Config{Directory: dir}))
}

func TestTheNextAgentFindsTheNewestOfEachAndNoDrafts(t *testing.T) {
	dir := t.TempDir()
	store, older := open(t, Config{Directory: dir}), sampleRecord(web)
	older.Report.Summary.ContainerId = "older"
	must(t, store.Keep(older))
	olderFile := files(t, dir)[0]
	olderContent, err := os.ReadFile(olderFile)
	must(t, errors.Join(err, store.Keep(sampleRecord(web)), store.SaveTrail(web, sampleTrail())))
	// As an agent leaves things that is killed at the worst moments.
	must(t, errors.Join(os.WriteFile(olderFile, olderContent, 0o600), os.WriteFile(filepath.Join(dir, draftPrefix+"x"), []byte("half"), 0o600)))

	store = open(t, Config{Directory: dir})
	holdsTheSamples(t, store)
	if left := files(t, dir); len(left) != 2 {
		t.Errorf("got %v", left)
	}
	if trail := store.Trail(web, "a new pod of that name"); len(trail.Points) > 0 {
		t.Errorf("got %+v", trail)
	}
}

func TestABadFileIsRefusedByNameAndLeftAsItIs(t *testing.T) {
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		want   error
	}{
		"newer":        {func(b []byte) []byte { return bytes.Replace(b, []byte("state 1"), []byte("state 2"), 1) }, ErrNewerVersion},
		"empty":        {func([]byte) []byte { return nil }, ErrCorrupt},
		"cut short":    {func(b []byte) []byte { return b[:len(b)-9] }, ErrCorrupt},
		"bad checksum": {func(b []byte) []byte { b[len(b)-6]++; return b }, ErrCorrupt},
	} {
		dir := t.TempDir()
		must(t, open(t, Config{Directory: dir}).Keep(sampleRecord(web)))
		file := files(t, dir)[0]
		content, err := os.ReadFile(file)
		content = c.damage(content)
		must(t, errors.Join(err, os.WriteFile(file, content, 0o600)))

		refusals := 0
		store := open(t, Config{Directory: dir, Refused: func(error) { refusals++ }})
		for range 2 {
			if _, err := store.Record(web); !errors.Is(err, c.want) || !strings.Contains(err.Error(), filepath.Base(file)) || refusals != 1 {
				t.Errorf("%s: got %v after %d refusals", name, err, refusals)
			}
		}
		must(t, errors.Join(store.Keep(sampleRecord(web)), store.SaveTrail(web, sampleTrail())))
		store.Tidy(func(agentv1.Key) bool { return true })
		holdsTheSamples(t, store)
		if after, err := os.ReadFile(file); err != nil || !bytes.Equal(after, content) {
			t.Errorf("%s: the file was changed: %v", name, err)
		}
	}
}

func TestAnyDamageGivesTheSameRecordOrAnError(t *testing.T) {
	want := sampleRecord(web)
	whole, err := encode(heading{Kind: kindRecord, Key: web}, want)
	must(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		var got Record
		if decode(bytes.NewReader(damaged), new(heading), &got) == nil && !same(got, want) {
			t.Fatalf("got %+v", got.Report)
		}
	}
}

func noise(count int) []byte {
	content := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func TestOneNamespaceCannotFlushAnothers(t *testing.T) {
	dir := t.TempDir()
	store := open(t, Config{Directory: dir, LimitBytes: LeastLimitBytes})
	must(t, errors.Join(store.Keep(sampleRecord(web)), store.SaveTrail(web, sampleTrail())))
	for i := range 20 {
		record := sampleRecord(agentv1.Key{Namespace: "greedy", Pod: fmt.Sprint("../", i), Container: "app"})
		record.Profile = noise(100 << 10)
		must(t, store.Keep(record))
	}
	holdsTheSamples(t, store)
	var onDisk int64
	for _, file := range files(t, dir) {
		info, err := os.Stat(file)
		must(t, err)
		onDisk += info.Size()
	}
	if counted, _ := store.Usage(); onDisk > counted || counted > LeastLimitBytes || counted < LeastLimitBytes/2 {
		t.Errorf("%d bytes on disk, %d counted", onDisk, counted)
	}
	huge := sampleRecord(web)
	huge.Profile = noise(LeastLimitBytes / 4)
	if err := store.Keep(huge); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	holdsTheSamples(t, store)
}

func TestRecordsAreBoundedInNumberAndARolloutDoesNotPushOutACrash(t *testing.T) {
	store := open(t, Config{})
	must(t, store.Keep(sampleRecord(web)))
	for round, namespace := range []string{web.Namespace, "b", "c", "d", "e"} {
		for i := range MaxNamespaceRecords + 5 {
			healthy := sampleRecord(agentv1.Key{Namespace: namespace, Pod: fmt.Sprint(i), Container: "app"})
			healthy.Report.Summary.Reason, healthy.Report.Summary.Leaks = agentv1.EndedPodDeleted, &agentv1.LeakTotals{}
			must(t, store.Keep(healthy))
		}
		if _, records := store.Usage(); records != min(MaxRecords, (round+1)*MaxNamespaceRecords) {
			t.Errorf("%d records after namespace %s", records, namespace)
		}
	}
	if _, err := store.Record(web); err != nil {
		t.Error(err)
	}
}

func TestTidyingRemovesOldRecordsAndOrphanedTrails(t *testing.T) {
	dir, fresh := t.TempDir(), agentv1.Key{Namespace: "shop", Pod: "fresh"}
	store := open(t, Config{Directory: dir})
	must(t, errors.Join(store.Keep(sampleRecord(web)), store.Keep(sampleRecord(fresh)), store.SaveTrail(fresh, sampleTrail())))
	store.entries[slotOf(kindRecord, web)].Written = time.Now().Add(-MaxAge - time.Minute)
	store.Tidy(func(agentv1.Key) bool { return false })
	_, oldErr := store.Record(web)
	if _, err := store.Record(fresh); err != nil || !errors.Is(oldErr, report.ErrNotFound) || len(files(t, dir)) != 1 {
		t.Errorf("got %v, %v and %v", err, oldErr, files(t, dir))
	}
}

func TestAReaderAlwaysFindsARecordThatIsBeingReplaced(t *testing.T) {
	store := open(t, Config{})
	must(t, store.Keep(sampleRecord(web)))
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for range 50 {
				if _, err := store.Record(web); errors.Join(err, store.Keep(sampleRecord(web))) != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
}

func TestAHistoryIsBoundedAndReachesBackAWeek(t *testing.T) {
	var points []Point
	at := noon
	// Readings come ever more often, to fill the finer spacings last.
	for end := noon.Add(10 * 24 * time.Hour); at.Before(end); at = at.Add(9*time.Second + end.Sub(at)/200) {
		if points = AddPoint(points, Point{At: at}); len(points) > 170 {
			t.Fatalf("%d points", len(points))
		}
	}
	if at.Sub(points[0].At) < 7*24*time.Hour || at.Sub(points[len(points)-10].At) > 2*time.Minute {
		t.Errorf("got %v", points)
	}
	setBack := at.Add(-time.Hour)
	if points = AddPoint(points, Point{At: setBack}); !points[len(points)-2].At.Before(setBack) {
		t.Errorf("out of order after the clock was set back: %v", points)
	}
}

func TestARecordStaysOnlyWithItsOwnNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		origin  Origin
		created time.Time // of the present namespace
		stays   bool
	}{
		"its UID":                           {Origin{"present", noon}, noon, true},
		"another UID, in the same second":   {Origin{"former", noon}, noon, false},
		"no UID, and a pod of that second":  {Origin{"", noon}, noon, true},
		"no UID, and an older pod":          {Origin{"", noon}, noon.Add(time.Second), false},
		"no origin, and an older namespace": {Origin{}, time.Now().Add(-time.Hour), true},
		"no origin, and a newer namespace":  {Origin{}, time.Now().Add(time.Hour), false},
	} {
		config, elsewhere := Config{Directory: t.TempDir()}, agentv1.Key{Namespace: "bank", Pod: "vault", Container: "app"}
		record := sampleRecord(web)
		record.Origin = c.origin
		must(t, errors.Join(open(t, config).Keep(record), open(t, config).Keep(sampleRecord(elsewhere))))
		open(t, config).DropFormer(web.Namespace, "present", c.created)
		_, stays := open(t, config).Summary(web)
		if _, otherStays := open(t, config).Summary(elsewhere); stays != c.stays || !otherStays {
			t.Errorf("with %s, it stays: %t, and another namespace's: %t", name, stays, otherStays)
		}
	}
}
