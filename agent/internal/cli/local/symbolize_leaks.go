package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// resolveLeaks names the calls of a saved report that have no line. It returns how many of them it
// could say more of, and how many there were.
func resolveLeaks(out io.Writer, saved []byte, names *symbolize.Symbolizer, asJSON bool) (named, unnamed int, err error) {
	// PowerShell's > writes UTF-16.
	if saved, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), saved); err != nil {
		return 0, 0, err
	}
	var leaks agentv1.Leaks
	var document map[string]json.RawMessage
	if err = json.Unmarshal(saved, &document); err == nil && !bytes.HasPrefix(document["sites"], []byte("[")) {
		err = errors.New(`it has no "sites"`)
	} else if err == nil {
		err = json.Unmarshal(saved, &leaks)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("it is neither the output of 'oakum leaks --json' nor a gzipped profile: %w", err)
	}
	calls, indices, err := unnamedCalls(leaks.Sites)
	if err != nil {
		return 0, 0, err
	}
	found, improved := names.Calls(calls), map[int]bool{}
	for _, site := range leaks.Sites {
		stack := []*agentv1.Frame{}
		for _, frame := range site.Stack {
			index, asked := indices[frame]
			if asked && (found[index][0].File != "" || found[index][0].Function != "" && frame.Function == "") {
				stack, improved[index] = append(stack, report.NewStack(found[index])...), true
			} else {
				stack = append(stack, frame)
			}
		}
		site.Stack = stack
		site.Growing = site.Growing || site.GrowthBytesPerSecond > 0 // A saved report may lack the field.
	}
	if asJSON {
		return len(improved), len(calls), writeWithStacks(out, document, leaks.Sites)
	}
	return len(improved), len(calls), text.Leaks{Leaks: &leaks, All: true}.WriteTable(out)
}

// unnamedCalls returns each call once, and its index for each frame that stands for it.
func unnamedCalls(sites []*agentv1.Site) (calls []symbolize.Call, indices map[*agentv1.Frame]int, err error) {
	indices, seen := map[*agentv1.Frame]int{}, map[symbolize.Call]int{}
	for i, site := range sites {
		for j, frame := range site.Stack {
			// A call with inlined frames has been through DWARF already.
			if frame.Module == "" || frame.File != "" || frame.Inlined || j > 0 && site.Stack[j-1].Inlined {
				continue
			}
			call := symbolize.Call{Module: symbolize.Module{Path: frame.Module, BuildID: frame.BuildId}}
			if call.Offset, err = strconv.ParseUint(frame.Offset, 0, 64); err != nil {
				return nil, nil, fmt.Errorf("frame %d of site %d has the offset %q, which is not a number", j+1, i+1, frame.Offset)
			}
			if _, known := seen[call]; !known {
				seen[call], calls = len(calls), append(calls, call)
			}
			indices[frame] = seen[call]
		}
	}
	return calls, indices, nil
}

// writeWithStacks changes only the stacks, so that the fields of a later release are not lost.
func writeWithStacks(out io.Writer, document map[string]json.RawMessage, sites []*agentv1.Site) error {
	var savedSites []map[string]json.RawMessage
	if err := json.Unmarshal(document["sites"], &savedSites); err != nil || len(savedSites) != len(sites) {
		return errors.New(`its "sites" are not as 'oakum leaks --json' writes them`)
	}
	changed := make([]map[string]any, len(sites))
	for i := range sites {
		changed[i] = withField(savedSites[i], "stack", sites[i].Stack)
	}
	return report.WriteJSON(out, withField(document, "sites", changed))
}

func withField(object map[string]json.RawMessage, name string, value any) map[string]any {
	fields := map[string]any{}
	for other, raw := range object {
		fields[other] = raw
	}
	fields[name] = value
	return fields
}
