package goheap

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
)

// The runtime's functions come first, and each of those below names its variables within so many bytes.
const maxRuntimeFunctions, examinedCodeBytes = 20_000, 256

// variables are the addresses of the runtime's.
type variables struct{ buckets, cycle, sampleRate, controller, goroutineCount, goroutines uint64 }

// findVariables needs no symbols, which stripping removes. It reads the addresses out of the machine code
// of small functions that every program has.
func findVariables(m *memory, table *functions, machine elf.Machine, dataStart, dataEnd uint64) (found variables, err error) {
	// Each lists what a function refers to, in order, as far as is needed.
	wanted := map[string][]*uint64{
		"runtime.mProf_FlushLocked":  {&found.buckets},
		"runtime.mProf_Flush":        {&found.cycle},
		"runtime.profilealloc":       {nil, &found.sampleRate},
		"runtime.gcControllerCommit": {nil, &found.controller},
		"runtime.forEachGRace":       {&found.goroutineCount, &found.goroutines},
	}
	decode := map[elf.Machine]func([]byte, uint64) []uint64{elf.EM_X86_64: amd64References, elf.EM_AARCH64: arm64References}[machine]
	if decode == nil {
		return found, fmt.Errorf("it is built for %v", machine)
	}
	for i := 0; i < min(table.count, maxRuntimeFunctions) && len(wanted) > 0; i++ {
		f := table.number(m, i)
		name := m.text(table.names + m.uint32(f.record+funcName))
		if wanted[name] == nil {
			continue
		}
		var addresses []uint64
		code := m.read(f.entry, make([]byte, min(table.number(m, i+1).entry-f.entry, examinedCodeBytes)))
		for _, address := range decode(code, f.entry) {
			if address >= dataStart && address < dataEnd && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
		if len(addresses) < len(wanted[name]) {
			break
		}
		for position, variable := range wanted[name] {
			if variable != nil {
				*variable = addresses[position]
			}
		}
		delete(wanted, name)
	}
	if len(wanted) > 0 {
		err = fmt.Errorf("its runtime was changed, or compiled without inlining: %d functions are not as expected", len(wanted))
	}
	return found, err
}

// amd64References finds each MOV and LEA from an address relative to the next instruction. Other bytes that
// look like one are unlikely to point into the data.
func amd64References(code []byte, start uint64) (addresses []uint64) {
	const mov, lea, operandMask, relative, size = 0x8b, 0x8d, 0xc7, 0x05, 6
	for i := 0; i+size <= len(code); i++ {
		if (code[i] == mov || code[i] == lea) && code[i+1]&operandMask == relative {
			addresses = append(addresses, start+uint64(i+size)+uint64(int32(binary.LittleEndian.Uint32(code[i+2:]))))
		}
	}
	return addresses
}

// arm64References finds each ADRP, which gives a page, and the ADD or load after it, which gives the rest.
func arm64References(code []byte, start uint64) (addresses []uint64) {
	const adrpMask, adrp, addMask, add, loadMask, load = 0x9f000000, 0x90000000, 0xffc00000, 0x91000000, 0x3f000000, 0x39000000
	for i := 0; i+8 <= len(code); i += 4 {
		first, second := binary.LittleEndian.Uint32(code[i:]), binary.LittleEndian.Uint32(code[i+4:])
		if first&adrpMask != adrp {
			continue
		}
		pages := int64(int32(first>>5<<13)>>11) | int64(first>>29&3)
		page, offset := (start+uint64(i))&^0xfff+uint64(pages<<12), uint64(second>>10&0xfff)
		switch {
		case second&addMask == add:
			addresses = append(addresses, page+offset)
		case second&loadMask == load:
			addresses = append(addresses, page+offset<<(second>>30))
		}
	}
	return addresses
}
