package symbolize

import (
	"debug/dwarf"
	"slices"
)

const (
	maxTypeHops   = 16
	maxScopeDepth = 256
	// A function with more is generated code, in which no line says much.
	maxVariables = 1024
)

// A typeFinder learns, for the calls in one unit, what type the program gives to their results.
type typeFinder struct {
	sourceFinder
	locations locationLists
	open      []scope // around the next entry
	functions []*function
	owners    map[dwarf.Offset]*owner // of the types that are declared in a namespace or class
}

type scope struct {
	function *function // nil unless it has a wanted address
	owner    *owner
}

type owner struct {
	name  string
	outer *owner
}

type function struct {
	entry     *dwarf.Entry
	places    []place
	variables []*dwarf.Entry
}

// A place is a frame: lookup.sources[address][level].
type place struct{ address, level int }

// visit takes each entry of the unit in order, with the frames that it has just been given.
func (t *typeFinder) visit(entry *dwarf.Entry, places []place) {
	var current scope
	if len(t.open) > 0 {
		current = t.open[len(t.open)-1]
	}
	switch entry.Tag {
	case 0:
		t.open = t.open[:max(0, len(t.open)-1)]
	case dwarf.TagSubprogram, dwarf.TagInlinedSubroutine:
		if current = (scope{}); len(places) > 0 {
			current.function = &function{entry: entry, places: places}
			t.functions = append(t.functions, current.function)
		}
	case dwarf.TagVariable:
		if f := current.function; f != nil && len(f.variables) < maxVariables {
			f.variables = append(f.variables, entry)
		}
	case dwarf.TagNamespace, dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagTypedef:
		if current.owner != nil {
			t.owners[entry.Offset] = current.owner
		}
		if name := t.text(entry, dwarf.AttrName); name != "" && entry.Children {
			current.owner = &owner{name, current.owner}
		}
	}
	if entry.Children {
		if len(t.open) == maxScopeDepth {
			t.open, t.functions = nil, nil
		}
		t.open = append(t.open, current)
	}
}

// finish needs the frames to have their lines.
func (t *typeFinder) finish() error {
	for _, f := range t.functions {
		result, isPointer := t.pointee(f.entry)
		variables := t.pointers(f.variables)
		if t.isLate() {
			return errTooSlow
		}
		for _, at := range f.places {
			if chain := t.found.sources[at.address]; at.level < len(chain) {
				frame := &chain[at.level]
				frame.ReturnsUntyped = isPointer && result == ""
				frame.AssignedType = clip(assignedType(variables, t.found.addresses[at.address]+1, frame.Line))
			}
		}
	}
	return nil
}

// A pointer is a variable that points to a named type.
type pointer struct {
	pointee string
	line    int64
	results []uint64 // sorted addresses from which it is in the register that holds a call's result
}

func (t *typeFinder) pointers(variables []*dwarf.Entry) (pointers []pointer) {
	for _, variable := range variables {
		if name, _ := t.pointee(variable); name != "" {
			p := pointer{pointee: name, results: t.locations.inResultRegister(variable)}
			if _, field := t.inherited(t.data, variable, dwarf.AttrDeclLine); field != nil {
				p.line, _ = field.Val.(int64)
			}
			pointers = append(pointers, p)
		}
	}
	return pointers
}

// assignedType takes the variable that an optimised build keeps the result in, or else the one that
// is declared on the call's line. Variables that disagree give no type.
func assignedType(variables []pointer, returnAddress uint64, line int) string {
	// Room for the move that saves the result, but not for another call as well.
	const reach = 8
	var holders, declared []string
	for _, v := range variables {
		if at, _ := slices.BinarySearch(v.results, returnAddress); at < len(v.results) && v.results[at]-returnAddress < reach {
			holders = append(holders, v.pointee)
		}
		if line > 0 && v.line == int64(line) {
			declared = append(declared, v.pointee)
		}
	}
	for _, names := range [][]string{holders, declared} {
		if names = slices.Compact(names); len(names) == 1 {
			return names[0]
		}
	}
	return ""
}

// inherited returns a field of an entry, or of the declaration that the entry is an instance of.
func (t *typeFinder) inherited(data *dwarf.Data, entry *dwarf.Entry, attribute dwarf.Attr) (*dwarf.Data, *dwarf.Field) {
	for hops := 0; entry != nil && hops < maxOriginHops; hops++ {
		if field := entry.AttrField(attribute); field != nil {
			return data, field
		}
		data, entry = t.origin(data, entry)
	}
	return nil, nil
}

// pointee names what a variable, or a function's result, points to. It has no name for void.
func (t *typeFinder) pointee(typed *dwarf.Entry) (name string, isPointer bool) {
	stars := ""
	data, reference := t.inherited(t.data, typed, dwarf.AttrType)
	for hops := 0; reference != nil; hops++ {
		var entry *dwarf.Entry
		if data, entry = t.follow(data, reference); entry == nil || hops == maxTypeHops {
			return "", false
		}
		switch tag := entry.Tag; {
		case tag == dwarf.TagPointerType && isPointer:
			stars += "*"
		case tag == dwarf.TagPointerType:
			isPointer = true
		case tag == dwarf.TagConstType, tag == dwarf.TagVolatileType, tag == dwarf.TagRestrictType:
		case tag == dwarf.TagTypedef && (!isPointer || entry.AttrField(dwarf.AttrType) == nil):
		default:
			if name = t.text(entry, dwarf.AttrName); !isPointer || name == "" {
				return "", false
			}
			for o := t.owners[entry.Offset]; o != nil && data == t.data && len(name) < maxNameBytes; o = o.outer {
				name = o.name + "::" + name
			}
			return name + stars, true
		}
		reference = entry.AttrField(dwarf.AttrType)
	}
	if stars != "" {
		name = "void" + stars
	}
	return name, isPointer
}
