package unwind

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	// The kernel's default limit is 65,530 mappings.
	maxMapsBytes = 16 << 20
	maxFiles     = 64
)

// Process is one process's address space. It is not safe for concurrent use.
type Process struct {
	root    string
	regions []region // in order of address
	files   map[string]*file
	budget  int // bytes of tables that may yet be read
	steps   map[uint64]*step
}

type region struct {
	start, end, offset uint64
	writable           bool
	path               string // only of a file's code
	code               *code  // once it has been needed
}

// Open reads the mappings of the process with this directory, such as /proc/412.
func Open(directory string) (*Process, error) {
	maps, err := os.Open(filepath.Join(directory, "maps"))
	if err != nil {
		return nil, err
	}
	defer maps.Close()
	p := &Process{root: filepath.Join(directory, "root"), files: map[string]*file{}, budget: maxTableBytes, steps: map[uint64]*step{}}
	lines := bufio.NewScanner(io.LimitReader(maps, maxMapsBytes))
	for lines.Scan() {
		var r region
		var rights string
		if _, err := fmt.Sscanf(lines.Text(), "%x-%x %4s %x", &r.start, &r.end, &rights, &r.offset); err != nil {
			continue
		}
		r.writable = strings.Contains(rights, "w")
		if _, path, named := strings.Cut(lines.Text(), " /"); named && strings.Contains(rights, "x") {
			r.path = "/" + path
		}
		p.regions = append(p.regions, r)
	}
	return p, lines.Err()
}

// Close lets go of the process's files.
func (p *Process) Close() {
	for _, f := range p.files {
		f.close()
	}
}

// Writable reports whether the address was mapped for writing when the process was opened.
func (p *Process) Writable(address uint64) bool {
	r := p.regionAt(address)
	return r != nil && r.writable
}

// Mappings lists the code that unwinding has passed through, for naming its addresses.
func (p *Process) Mappings() []abi.Mapping {
	var mappings []abi.Mapping
	for _, r := range p.regions {
		if r.code != nil {
			mappings = append(mappings, abi.Mapping{Start: r.start, End: r.end, LoadBias: r.code.bias, Path: r.path, BuildID: r.code.buildID})
		}
	}
	return mappings
}

func (p *Process) regionAt(address uint64) *region {
	i, _ := slices.BinarySearchFunc(p.regions, address, func(r region, address uint64) int { return cmp.Compare(r.end-1, address) })
	if i == len(p.regions) || address < p.regions[i].start {
		return nil
	}
	return &p.regions[i]
}

func (p *Process) codeAt(address uint64) *code {
	r := p.regionAt(address)
	if r == nil || r.path == "" {
		return nil
	}
	if r.code == nil {
		if p.files[r.path] == nil {
			if len(p.files) == maxFiles {
				return nil
			}
			p.files[r.path] = openFile(p.root, r.path, &p.budget)
		}
		r.code = p.files[r.path].mappedAt(r.start, r.offset)
	}
	return r.code
}

func (p *Process) stepAt(returnAddress uint64) (step, bool) {
	c := p.codeAt(returnAddress)
	if c == nil {
		return step{}, false
	}
	found, cached := p.steps[returnAddress]
	if !cached && len(p.steps) < maxSteps {
		// A call may be the last instruction of its function.
		found = c.stepAt(returnAddress - 1 - c.bias)
		p.steps[returnAddress] = found
	}
	if found == nil {
		return step{}, false
	}
	return *found, true
}
