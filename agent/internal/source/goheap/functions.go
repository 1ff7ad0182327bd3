package goheap

import (
	"errors"
	"math"
	"sort"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

// The layouts are those of runtime/symtab.go, which have not changed since Go 1.20.
const (
	tableMagic = 0xfffffff1

	// In moduledata.
	moduleNames, moduleUnits, moduleFiles, moduleValues, moduleFunctions = 8, 32, 56, 80, 104
	moduleIndex, moduleText, moduleFuncData                              = 128, 176, 320
	headerNamesOffset                                                    = 32 // in pcHeader

	// In _func.
	funcName, funcFiles, funcLines, funcTableCount, funcUnit, funcDataCount, funcTables = 4, 20, 24, 28, 32, 43, 44
	inlineIndexTable, inlineTreeData                                                    = 2, 3
	// In inlinedCall.
	inlinedName, inlinedParent, inlinedBytes = 4, 8, 16

	maxNameBytes = 256
	maxFunctions = 1 << 24
)

// functions is the table by which a Go program names its own frames. Stripping leaves it in.
type functions struct {
	names, units, files, values, records, index uint64 // addresses
	count                                       int
	text, funcData                              uint64
	quantum                                     uint64 // the least size of an instruction
}

// findFunctions looks for the runtime's first moduledata, which starts with two pointers into the table.
func findFunctions(m *memory, start, end uint64) (*functions, error) {
	for module := start; module < end && module-start < maxSearchedBytes && !m.spent(); module += 8 {
		header := m.word(module)
		distance := m.word(module+moduleNames) - header
		if header == 0 || distance == 0 || distance > pageBytes || m.uint32(header) != tableMagic || m.word(header+headerNamesOffset) != distance {
			continue
		}
		return &functions{
			names: header + distance, units: m.word(module + moduleUnits), files: m.word(module + moduleFiles),
			values: m.word(module + moduleValues), records: m.word(module + moduleFunctions), index: m.word(module + moduleIndex),
			count: int(min(m.word(module+moduleIndex+8), maxFunctions)) - 1, // The last entry marks the end.
			text:  m.word(module + moduleText), funcData: m.word(module + moduleFuncData), quantum: uint64(m.at(header + 6)[0]),
		}, nil
	}
	return nil, errors.New("its table of functions was not found")
}

type function struct{ entry, record uint64 }

func (t *functions) number(m *memory, i int) function {
	at := t.index + 8*uint64(i)
	return function{entry: t.text + m.uint32(at), record: t.records + m.uint32(at+4)}
}

func (t *functions) holding(m *memory, pc uint64) (function, bool) {
	next := sort.Search(t.count+1, func(i int) bool { return t.number(m, i).entry > pc })
	return t.number(m, next-1), next > 0 && next <= t.count
}

// value looks pc up in one of a function's tables of runs. It is -1 if there is none for pc.
func (t *functions) value(m *memory, f function, table, pc uint64) int64 {
	if table == 0 {
		return -1
	}
	for at, end, value := t.values+table, f.entry, int64(-1); ; {
		change := m.varint(&at)
		if change == 0 && end != f.entry || m.spent() {
			return -1
		}
		value += -int64(change&1) ^ int64(change>>1)
		if end += m.varint(&at) * t.quantum; pc < end {
			return value
		}
		if end == f.entry {
			return -1
		}
	}
}

// inlinedAt returns the address of the inlinedCall that pc is in, or 0.
func (t *functions) inlinedAt(m *memory, f function, pc uint64) uint64 {
	tables := m.uint32(f.record + funcTableCount)
	if tables <= inlineIndexTable || m.at(f.record + funcDataCount)[0] <= inlineTreeData {
		return 0
	}
	tree := m.uint32(f.record + funcTables + 4*(tables+inlineTreeData))
	index := t.value(m, f, m.uint32(f.record+funcTables+4*inlineIndexTable), pc)
	if tree == math.MaxUint32 || index < 0 {
		return 0
	}
	return t.funcData + tree + inlinedBytes*uint64(index)
}

// source names the call that returns to an address. If it was inlined, caller stands for the frame around it.
func (t *functions) source(m *memory, returnAddress uint64) (source abi.Source, caller uint64) {
	pc := returnAddress - 1
	f, found := t.holding(m, pc)
	if !found {
		return source, 0
	}
	name := m.uint32(f.record + funcName)
	if call := t.inlinedAt(m, f, pc); call != 0 {
		name, caller = m.uint32(call+inlinedName), f.entry+m.uint32(call+inlinedParent)+1
	}
	source.Function = withoutTypeArguments(m.text(t.names + name))
	if file := t.value(m, f, m.uint32(f.record+funcFiles), pc); file >= 0 {
		if offset := m.uint32(t.units + 4*(m.uint32(f.record+funcUnit)+uint64(file))); offset != math.MaxUint32 {
			source.File = m.text(t.files + offset)
		}
	}
	source.Line = int(max(0, t.value(m, f, m.uint32(f.record+funcLines), pc)))
	return source, caller
}

// withoutTypeArguments writes a generic function's name as Go's own tracebacks do.
func withoutTypeArguments(name string) string {
	before, arguments, generic := strings.Cut(name, "[")
	if !generic {
		return name
	}
	if end := strings.LastIndexByte(arguments, ']'); end >= 0 && len(name) < maxNameBytes {
		return before + "[...]" + arguments[end+1:]
	}
	return before + "[...]"
}
