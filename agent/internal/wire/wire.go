// Package wire turns the agent's values into the API's messages and back. A message's fields are
// named as the value's JSON is, so both ways go through JSON, which also mends text that is not
// UTF-8. It depends on report and protobuf.
package wire

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Encode fills a message from a value.
func Encode(value any, message proto.Message) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, message)
	}
	if err != nil {
		return fmt.Errorf("encoding a %T: %w", value, err)
	}
	return nil
}

// Decode fills the value that target points to. Lists come out empty, never nil.
func Decode(message proto.Message, target any) error {
	text, err := json.Marshal(plainMessage(message.ProtoReflect()))
	if err == nil {
		err = json.Unmarshal(text, target)
	}
	if err != nil {
		return fmt.Errorf("decoding the agent's answer: %w", err)
	}
	return nil
}

// plainMessage stands in for protojson, which would quote 64-bit numbers.
func plainMessage(message protoreflect.Message) any {
	if moment, is := message.Interface().(*timestamppb.Timestamp); is {
		return moment.AsTime()
	}
	object := map[string]any{}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch value := message.Get(field); {
		case field.IsList():
			items := make([]any, value.List().Len())
			for j := range items {
				items[j] = plainValue(field, value.List().Get(j))
			}
			object[field.TextName()] = items
		case message.Has(field):
			object[field.TextName()] = plainValue(field, value)
		}
	}
	return object
}

func plainValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	if field.Message() != nil {
		return plainMessage(value.Message())
	}
	return value.Interface()
}
