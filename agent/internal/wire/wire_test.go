package wire

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
)

// fill gives every field that JSON carries a random value.
func fill(random *rand.Rand, value reflect.Value) {
	switch {
	case value.Type() == reflect.TypeFor[time.Time]():
		value.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<32), random.Int64N(1e9)).UTC()))
	case value.CanUint():
		value.SetUint(random.Uint64())
	case value.CanInt():
		value.SetInt(int64(random.Int32()))
	case value.CanFloat():
		value.SetFloat(random.NormFloat64() * 1e9)
	case value.Kind() == reflect.String:
		value.SetString("\"<\n\x1bé" + strconv.Itoa(random.Int()))
	case value.Kind() == reflect.Bool:
		value.SetBool(random.IntN(2) == 0)
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(random, value.Elem())
	case value.Kind() == reflect.Slice:
		count := random.IntN(3)
		value.Set(reflect.MakeSlice(value.Type(), count, count))
		for i := range count {
			fill(random, value.Index(i))
		}
	default:
		for i := range value.NumField() {
			if field := value.Type().Field(i); field.IsExported() && field.Tag.Get("json") != "-" {
				fill(random, value.Field(i))
			}
		}
	}
}

func crossTheWire[T any](t *testing.T, sent T, message proto.Message) (received T) {
	t.Helper()
	if err := Encode(sent, message); err != nil {
		t.Fatal(err)
	}
	bytes, err := proto.Marshal(message)
	if err == nil {
		err = proto.Unmarshal(bytes, message)
	}
	if err == nil {
		err = Decode(message, &received)
	}
	if err != nil {
		t.Fatal(err)
	}
	return received
}

func wantUnchanged[T any](t *testing.T, message proto.Message) {
	for seed := range uint64(50) {
		var sent T
		fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&sent).Elem())
		if received := crossTheWire(t, sent, message); !reflect.DeepEqual(sent, received) {
			t.Fatalf("seed %d: does the .proto lack a field?\nsent %+v\ngot  %+v", seed, sent, received)
		}
	}
}

func TestEveryFieldCrossesTheWireUnchanged(t *testing.T) {
	wantUnchanged[insight.Report](t, &agentv1.Report{})
	wantUnchanged[Growth](t, &agentv1.Growth{})
}

func TestASymbolThatIsNotUTF8StillCrosses(t *testing.T) {
	if got := crossTheWire(t, report.Frame{Function: "a\xffb"}, &agentv1.Frame{}); got.Function != "a\ufffdb" {
		t.Errorf("got %q", got.Function)
	}
}

func TestAForecastOfZeroIsNotAMissingOne(t *testing.T) {
	var sent insight.Summary
	sent.Forecast.ExhaustionWithoutOakumSeconds = new(0.0)
	if got := crossTheWire(t, sent, &agentv1.Container{}).Forecast; got.ExhaustionWithoutOakumSeconds == nil || got.ExhaustionSeconds != nil {
		t.Errorf("got %+v", got)
	}
}
