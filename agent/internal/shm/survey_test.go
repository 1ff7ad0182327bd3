package shm_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/shm/shmtest"
)

func surveyed(sites ...shm.SiteLifetime) []byte {
	snapshot := example(1)
	snapshot.Survey = sites
	return shmtest.Segment(snapshot)
}

func TestASurveyReadsBackWithClassesFromTheFutureAsUnknown(t *testing.T) {
	want := []shm.SiteLifetime{
		{ID: 7, FrameCount: 1, Frames: [shm.MaxFrames]uint64{9}, Measured: shm.LifetimeImmortal, Predicted: shm.LifetimeOneSecond, Samples: 3},
		{ID: 8},
	}
	got, err := shm.ReadSurvey(bytes.NewReader(surveyed(want[0], shm.SiteLifetime{ID: 8, Measured: 9, Predicted: 1 << 31})))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadSurveyIsRefusedAndLeavesTheSnapshotReadable(t *testing.T) {
	good := surveyed(shm.SiteLifetime{ID: 1})
	torn := slices.Clone(good)
	torn[len(torn)-1] ^= 1
	for name, c := range map[string]struct {
		segment []byte
		want    error
	}{
		"an older allocator": {surveyed(), shm.ErrNotReady},
		"torn":               {torn, shm.ErrCorrupt},
		"cut short":          {good[:len(good)-1], shm.ErrTruncated},
		"too many frames":    {surveyed(shm.SiteLifetime{FrameCount: 33}), shm.ErrCorrupt},
		"too many sites":     {surveyed(make([]shm.SiteLifetime, shm.MaxSiteLifetimes+1)...), shm.ErrCorrupt},
	} {
		if _, err := shm.ReadSurvey(bytes.NewReader(c.segment)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		mustRead(t, c.segment)
	}
}

func TestPredictionsFollowTheControlBlockInRisingOrderOncePerSite(t *testing.T) {
	raw := shm.EncodeControl(shm.ModeObserve,
		shm.Prediction{SiteID: 9, Lifetime: 1}, shm.Prediction{SiteID: 2, Lifetime: 8}, shm.Prediction{SiteID: 9, Lifetime: 3})
	want := []shm.Prediction{{SiteID: 2, Lifetime: 8}, {SiteID: 9, Lifetime: 1}}
	if !bytes.Equal(raw, slices.Concat(shm.EncodeControl(shm.ModeObserve), shmtest.Encode(want))) {
		t.Errorf("got %q", raw)
	}
	if mode, got := shm.DecodeControl(append(raw, 1, 2, 3)); mode != shm.ModeObserve || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", mode, got)
	}
}

func TestAControlFileHoldsNoMorePredictionsThanAProcessReads(t *testing.T) {
	many := make([]shm.Prediction, 2*shm.MaxPredictions)
	for i := range many {
		many[i].SiteID = uint64(i)
	}
	if got := len(shm.EncodeControl(shm.ModeUnset, many...)); got != shm.MaxControlBytes {
		t.Errorf("got %d bytes", got)
	}
}
