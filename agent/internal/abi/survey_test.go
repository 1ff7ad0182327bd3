package abi_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
)

func surveyed(sites ...abi.SiteLifetime) []byte {
	snapshot := example(1)
	snapshot.Survey = sites
	return abitest.Segment(snapshot)
}

func TestASurveyReadsBackWithClassesFromTheFutureAsUnknown(t *testing.T) {
	want := []abi.SiteLifetime{
		{ID: 7, FrameCount: 1, Frames: [abi.MaxFrames]uint64{9}, Measured: abi.LifetimeImmortal, Predicted: abi.LifetimeOneSecond, Samples: 3},
		{ID: 8},
	}
	got, err := abi.ReadSurvey(bytes.NewReader(surveyed(want[0], abi.SiteLifetime{ID: 8, Measured: 9, Predicted: 1 << 31})))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadSurveyIsRefusedAndLeavesTheSnapshotReadable(t *testing.T) {
	good := surveyed(abi.SiteLifetime{ID: 1})
	torn := slices.Clone(good)
	torn[len(torn)-1] ^= 1
	for name, c := range map[string]struct {
		segment []byte
		want    error
	}{
		"an older allocator": {surveyed(), abi.ErrNotReady},
		"torn":               {torn, abi.ErrCorrupt},
		"cut short":          {good[:len(good)-1], abi.ErrTruncated},
		"too many frames":    {surveyed(abi.SiteLifetime{FrameCount: 33}), abi.ErrCorrupt},
		"too many sites":     {surveyed(make([]abi.SiteLifetime, abi.MaxSiteLifetimes+1)...), abi.ErrCorrupt},
	} {
		if _, err := abi.ReadSurvey(bytes.NewReader(c.segment)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		mustRead(t, c.segment)
	}
}

func TestPredictionsFollowTheControlBlockInRisingOrderOncePerSite(t *testing.T) {
	raw := abi.EncodeControl(abi.ModeObserve,
		abi.Prediction{SiteID: 9, Lifetime: 1}, abi.Prediction{SiteID: 2, Lifetime: 8}, abi.Prediction{SiteID: 9, Lifetime: 3})
	want := []abi.Prediction{{SiteID: 2, Lifetime: 8}, {SiteID: 9, Lifetime: 1}}
	if !bytes.Equal(raw, slices.Concat(abi.EncodeControl(abi.ModeObserve), abitest.Encode(want))) {
		t.Errorf("got %q", raw)
	}
	if mode, got := abi.DecodeControl(append(raw, 1, 2, 3)); mode != abi.ModeObserve || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", mode, got)
	}
}

func TestAControlFileHoldsNoMorePredictionsThanAProcessReads(t *testing.T) {
	many := make([]abi.Prediction, 2*abi.MaxPredictions)
	for i := range many {
		many[i].SiteID = uint64(i)
	}
	if got := len(abi.EncodeControl(abi.ModeUnset, many...)); got != abi.MaxControlBytes {
		t.Errorf("got %d bytes", got)
	}
}
