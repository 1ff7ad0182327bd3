// Package lifetime predicts how long a site's objects live from the names in its stack, with the model of
// Llama (Maas et al., ASPLOS 2020): tokens, an embedding, one LSTM layer and a softmax over the classes.
// Imports: abi, symbolize.
package lifetime

import (
	"cmp"
	"maps"
	"math/bits"
	"path"
	"slices"
	"strconv"
	"strings"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	frameBreak = "@"
	sizePrefix = "size="

	// So many frames are part of every site's identity. The allocator drops further ones as its samples
	// disagree, so a measured site would look unlike the new one that it is meant to stand for.
	maxFrames = 12
	// These bound the cost of one prediction, whatever a process calls its functions.
	maxFrameTokens, maxNameBytes = 6, 1024
	// These keep a model's file small enough for a ConfigMap.
	maxVocabulary, maxTokenBytes = 4096, 64

	unknownToken = 0
)

// Site is what a prediction is made from.
type Site struct {
	Frames    []symbolize.Frame // innermost first
	SlotBytes uint32            // 0 for large objects
}

// tokens reads the stack from the inside out, and ends with the size. Inlined frames are left out: a
// model then works the same with and without debug information.
func (s Site) tokens() (tokens []string) {
	frames := slices.DeleteFunc(slices.Clone(s.Frames), func(frame symbolize.Frame) bool { return frame.Inlined })
	for _, frame := range frames[:min(len(frames), maxFrames)] {
		tokens = append(append(tokens, wordsOf(frame)...), frameBreak)
	}
	return append(tokens, sizePrefix+strconv.FormatUint(coarseSize(uint64(s.SlotBytes)), 10))
}

// coarseSize rounds up to an eighth of a doubling, so that a model does not depend on the size classes
// of the allocator that it was trained with.
func coarseSize(bytes uint64) uint64 {
	step := uint64(1) << max(bits.Len64(bytes)-4, 0)
	return (bytes + step - 1) / step * step
}

func wordsOf(frame symbolize.Frame) []string {
	if frame.Function == "" {
		// The offset means something only to a model of the very same build.
		stem, _, _ := strings.Cut(path.Base(frame.Module), ".")
		return append(split(stem), "+"+strconv.FormatUint(frame.Offset, 16))
	}
	// After a dot comes the compiler's name for a clone, as in lookup.isra.0.
	name, _, _ := strings.Cut(frame.Function, ".")
	return split(name)
}

// split returns a name's last identifiers, without those of its template arguments and parameters.
func split(name string) (words []string) {
	name = name[:min(len(name), maxNameBytes)] + " "
	depth, start := 0, 0
	for i := range len(name) {
		c := name[i]
		if c == '_' || c == '~' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' {
			continue
		}
		if depth == 0 && i > start {
			words = append(words, name[start:min(i, start+maxTokenBytes)])
		}
		start = i + 1
		switch c {
		case '<', '(':
			depth++
		case '>', ')':
			depth = max(depth-1, 0)
		}
	}
	return words[max(len(words)-maxFrameTokens, 0):]
}

// A vocabulary numbers the commonest tokens from 1.
type vocabulary struct {
	words []string
	ids   map[string]int
}

func newVocabulary(words []string) vocabulary {
	v := vocabulary{words, make(map[string]int, len(words))}
	for i, word := range words {
		v.ids[word] = i + 1
	}
	return v
}

func commonest(counts map[string]int) vocabulary {
	words := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	return newVocabulary(words[:min(len(words), maxVocabulary)])
}

func (v vocabulary) size() int { return len(v.words) + 1 }

func (v vocabulary) encode(tokens []string) []int {
	ids := make([]int, len(tokens))
	for i, token := range tokens {
		ids[i] = v.ids[token]
	}
	return ids
}

// recognises is false for the stack of a program that the model has never seen. Such a stack still
// shares main and a few of libc's functions with any other.
func (v vocabulary) recognises(tokens []string) bool {
	known, all := 0, 0
	for _, token := range tokens[:len(tokens)-1] {
		if token != frameBreak {
			all++
			known += min(v.ids[token], 1)
		}
	}
	return known > 0 && 3*known >= all
}
