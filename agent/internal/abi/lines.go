package abi

import "slices"

// Source is a frame that a language's runtime has named. Its text may hold any bytes.
type Source struct {
	Function, File string
	Line           int // 0 if it is not known
}

// IsSourceLine reports whether a frame stands for a Source, and so is no return address.
func IsSourceLine(frame uint64) bool { return frame >= SourceLineBit }

// LineMapping names one such frame.
func LineMapping(frame uint64, source Source) Mapping {
	return Mapping{Start: frame - 1, End: frame, Source: source}
}

// BlamedLine returns the index of the program's innermost own line, or else of the innermost source
// line, or else -1.
func BlamedLine(stack []uint64) int {
	if own := slices.IndexFunc(stack, func(frame uint64) bool { return frame >= SourceLineBit|OwnLineBit }); own >= 0 {
		return own
	}
	return slices.IndexFunc(stack, IsSourceLine)
}

// LeakKey returns the frames that make stacks one leak. One line of a script allocates in many ways.
func LeakKey(stack []uint64) []uint64 {
	if at := BlamedLine(stack); at >= 0 {
		return stack[at : at+1]
	}
	return stack
}

// SameLeak reports whether two stacks have one LeakKey.
func SameLeak(a, b []uint64) bool { return slices.Equal(LeakKey(a), LeakKey(b)) }

func appendSourceLines(mappings []Mapping, lines section, texts *stringTable) []Mapping {
	for _, line := range decodeRecords[SourceLine](lines) {
		if IsSourceLine(line.Frame) {
			mappings = append(mappings, LineMapping(line.Frame, Source{texts.get(line.Function), texts.get(line.File), int(line.Line)}))
		}
	}
	return mappings
}
