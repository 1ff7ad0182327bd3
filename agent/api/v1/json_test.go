package agentv1

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// fill gives every field a random value.
func fill(random *rand.Rand, message protoreflect.Message) {
	if moment, isTime := message.Interface().(*timestamppb.Timestamp); isTime {
		proto.Merge(moment, timestamppb.New(time.Unix(random.Int64N(1<<32), random.Int64N(1e9))))
		return
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !field.IsList() {
			message.Set(field, randomValue(random, field, message.NewField(field)))
			continue
		}
		list := message.Mutable(field).List()
		for range random.IntN(3) {
			list.Append(randomValue(random, field, list.NewElement()))
		}
	}
}

func randomValue(random *rand.Rand, field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	if field.Message() != nil {
		fill(random, empty.Message())
		return empty
	}
	return protoreflect.ValueOf(map[protoreflect.Kind]any{
		protoreflect.Uint64Kind: random.Uint64(),
		protoreflect.Int64Kind:  random.Int64(),
		protoreflect.Int32Kind:  random.Int32(),
		protoreflect.DoubleKind: random.NormFloat64() * 1e9,
		protoreflect.StringKind: "\"<\n\x1bé" + strconv.Itoa(random.Int()),
		protoreflect.BoolKind:   random.IntN(2) == 0,
	}[field.Kind()])
}

func TestEveryFieldSurvivesJSON(t *testing.T) {
	for seed := range uint64(50) {
		for _, written := range []proto.Message{&Report{}, &Growth{}} {
			fill(rand.New(rand.NewPCG(seed, 0)), written.ProtoReflect())
			read := written.ProtoReflect().New().Interface()
			text, err := json.Marshal(written)
			if err == nil {
				err = json.Unmarshal(text, read)
			}
			if err != nil || !proto.Equal(written, read) {
				t.Fatalf("seed %d: %v\nwrote %v\nread  %v", seed, err, written, read)
			}
		}
	}
}

func TestAForecastOfZeroIsNotAMissingOne(t *testing.T) {
	text, err := json.Marshal(&Container{Forecast: &Forecast{ExhaustionWithoutOakumSeconds: new(0.0)}})
	if want := `"exhaustion_seconds":null,"exhaustion_without_oakum_seconds":0}`; err != nil || !strings.Contains(string(text), want) {
		t.Errorf("want %s in %s (%v)", want, text, err)
	}
}

func TestAContainerWithNoStatsHasEveryField(t *testing.T) {
	const want = `{"namespace":"","pod":"","container":"","pod_uid":"","container_id":"","workload":"","workload_kind":"","node":"",` +
		`"state":"","reason":"","processes":0,"taken":"0001-01-01T00:00:00Z","live_bytes":0,"footprint_bytes":0,"stale_bytes":0,"spilled_bytes":0,` +
		`"memory":{"basis":"","total_bytes":0,"in_use_bytes":0,"stale_bytes":0,"fragmentation_bytes":0,"allocator_cache_bytes":0,"outside_malloc_bytes":0},` +
		`"forecast":{"limit_bytes":0,"limit_source":"","growth_bytes_per_second":0,"exhaustion_seconds":null,"exhaustion_without_oakum_seconds":null},` +
		`"leaks":{"sites":0,"live_bytes":0,"growth_bytes_per_second":0,"worst_site":""}}`
	if text, err := json.Marshal(&Container{}); err != nil || string(text) != want {
		t.Errorf("got %s (%v)", text, err)
	}
}
