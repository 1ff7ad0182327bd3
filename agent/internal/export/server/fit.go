package server

import (
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// The rest of the report needs room too.
const (
	maxSitesBytes     = maxAnswerBytes / 2
	maxDanglingBytes  = maxAnswerBytes / 16
	maxProcessesBytes = maxAnswerBytes / 4
	framingBytes      = 8 // of each item in a list
)

// fitted leaves out the least of a report's sites if they would not fit in one message.
func fitted(whole *agentv1.Report) *agentv1.Report {
	r := sendable(whole)
	leaks := r.Leaks
	if fit := fitting(leaks.Sites, maxSitesBytes); fit < len(leaks.Sites) {
		r.Notes = append(r.Notes, fmt.Sprintf("The report is too large, so it has only the worst %d of %d sites.", fit, len(leaks.Sites)))
		leaks.Sites = leaks.Sites[:fit]
	}
	if fit := fitting(leaks.DanglingSites, maxDanglingBytes); fit < len(leaks.DanglingSites) {
		r.Notes = append(r.Notes, fmt.Sprintf("The report is too large, so it has only %d of %d dangling sites.", fit, len(leaks.DanglingSites)))
		leaks.DanglingSites = leaks.DanglingSites[:fit]
	}
	r.Processes = r.Processes[:fitting(r.Processes, maxProcessesBytes)]
	return r
}

func fitting[Message proto.Message](list []Message, roomBytes int) int {
	for i, item := range list {
		if roomBytes -= framingBytes + proto.Size(item); roomBytes < 0 {
			return i
		}
	}
	return len(list)
}

// sendable returns a copy whose text is all UTF-8, as protobuf demands and a pod's need not be.
func sendable[Message proto.Message](shared Message) Message {
	own := proto.CloneOf(shared)
	_ = protorange.Range(own.ProtoReflect(), func(path protopath.Values) error {
		last := path.Index(-1)
		if text, isText := last.Value.Interface().(string); isText && !utf8.ValidString(text) {
			mended, parent := protoreflect.ValueOfString(string([]rune(text))), path.Index(-2).Value
			if last.Step.Kind() == protopath.ListIndexStep {
				parent.List().Set(last.Step.ListIndex(), mended)
			} else {
				parent.Message().Set(last.Step.FieldDescriptor(), mended)
			}
		}
		return nil
	})
	return own
}
