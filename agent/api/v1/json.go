package agentv1

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The command line and the agent's state files hold reports as plain JSON. protojson reads that, but
// cannot write it, since it quotes 64-bit numbers. Every field is written unless it is absent, with
// these exceptions.
var (
	omittedIfZero = map[protoreflect.Name][]protoreflect.Name{
		"Stats":     {"note", "spill_cause", "adoption_cause", "compaction_cause", "scan_cause"},
		"Container": {"verdict", "kill_switch", "init_container"},
		"Leaks":     {"caches", "dangling_sites", "verdict", "reason", "next_step"},
		"Site":      {"callers", "pinned_bytes", "heap", "growing", "live_bytes_error", "live_objects", "spilled_bytes", "reclaimed_bytes", "held_flat", "staleness_unknown_bytes"},
		"Frame":     {"module", "offset", "build_id", "inlined"},
	}
	writtenIfAbsent = map[protoreflect.Name][]protoreflect.Name{
		"Container": {"taken", "memory", "forecast", "leaks"},
		"Diagnosis": {"advised_request_bytes", "advised_limit_bytes"},
		"Forecast":  {"exhaustion_seconds", "exhaustion_without_oakum_seconds"},
	}
)

// These are the messages that stand alone, or inside something that is not a message.

func (m *Report) MarshalJSON() ([]byte, error)    { return marshal(m) }
func (m *Container) MarshalJSON() ([]byte, error) { return marshal(m) }
func (m *Diagnosis) MarshalJSON() ([]byte, error) { return marshal(m) }
func (m *Stats) MarshalJSON() ([]byte, error)     { return marshal(m) }
func (m *Leaks) MarshalJSON() ([]byte, error)     { return marshal(m) }
func (m *Frame) MarshalJSON() ([]byte, error)     { return marshal(m) }
func (m *Growth) MarshalJSON() ([]byte, error)    { return marshal(m) }

// encoding/json would refuse their times, and would put nil in their lists for null.

func (m *Report) UnmarshalJSON(text []byte) error    { return lenient.Unmarshal(text, m) }
func (m *Container) UnmarshalJSON(text []byte) error { return lenient.Unmarshal(text, m) }
func (m *Leaks) UnmarshalJSON(text []byte) error     { return lenient.Unmarshal(text, m) }

var lenient = protojson.UnmarshalOptions{DiscardUnknown: true}

type jsonWriter struct {
	bytes.Buffer
	scalars *json.Encoder
	err     error
}

func marshal(message proto.Message) ([]byte, error) {
	w := new(jsonWriter)
	w.scalars = json.NewEncoder(w)
	w.scalars.SetEscapeHTML(false) // The caller's encoder decides that, and also drops the line breaks.
	w.message(message.ProtoReflect())
	return w.Bytes(), w.err
}

func (w *jsonWriter) message(message protoreflect.Message) {
	w.WriteString("{")
	name, fields, separator := message.Descriptor().Name(), message.Descriptor().Fields(), ""
	for i := range fields.Len() {
		field := fields.Get(i)
		omissible := field.HasPresence() || slices.Contains(omittedIfZero[name], field.Name())
		if !message.Has(field) && omissible && !slices.Contains(writtenIfAbsent[name], field.Name()) {
			continue
		}
		fmt.Fprintf(w, "%s%q:", separator, field.Name())
		separator = ","
		if field.HasOptionalKeyword() && !message.Has(field) {
			w.WriteString("null")
		} else {
			w.value(message.Get(field))
		}
	}
	w.WriteString("}")
}

func (w *jsonWriter) value(value protoreflect.Value) {
	switch value := value.Interface().(type) {
	case protoreflect.List:
		w.WriteString("[")
		for i := range value.Len() {
			if i > 0 {
				w.WriteString(",")
			}
			w.value(value.Get(i))
		}
		w.WriteString("]")
	case protoreflect.Message:
		switch moment, isTime := value.Interface().(*timestamppb.Timestamp); {
		case !isTime:
			w.message(value)
		case moment == nil:
			w.scalar(time.Time{})
		default:
			w.scalar(moment.AsTime())
		}
	default:
		w.scalar(value)
	}
}

func (w *jsonWriter) scalar(value any) {
	if err := w.scalars.Encode(value); err != nil {
		w.err = err
	}
}
