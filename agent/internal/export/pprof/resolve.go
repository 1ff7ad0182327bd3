package pprof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"

	pprof "github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/symbolize"
)

// MaxBytes limits a profile that is read, uncompressed.
const MaxBytes = 64 << 20

// IsGzipped reports whether data starts as Write's output does.
func IsGzipped(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// Resolve copies a profile that Write wrote, and names the calls in it that have no line. It returns
// how many of them it could say more of, and how many there were.
func Resolve(out io.Writer, data []byte, names *symbolize.Symbolizer) (named, unnamed int, err error) {
	p, err := parse(data)
	if err != nil {
		return 0, 0, fmt.Errorf("it is not a usable pprof file: %w", err)
	}
	if slices.ContainsFunc(p.Mapping, func(m *pprof.Mapping) bool { return m.Start != 0 || m.Offset != 0 }) {
		return 0, 0, errors.New("it was not written by oakum; use `pprof -symbolize=local` for it")
	}
	// This numbers the functions from 1, as the builder expects.
	if p, err = Merge(p); err != nil {
		return 0, 0, err
	}
	var locations []*pprof.Location
	var calls []symbolize.Call
	for _, location := range p.Location {
		if m := location.Mapping; m != nil && (len(location.Line) == 0 || len(location.Line) == 1 && location.Line[0].Function.Filename == "") {
			locations = append(locations, location)
			calls = append(calls, symbolize.Call{Module: symbolize.Module{Path: m.File, BuildID: m.BuildID}, Offset: location.Address})
		}
	}
	b := newBuilder(p)
	for i, frames := range names.Calls(calls) {
		if frames[0].File != "" || frames[0].Function != "" && len(locations[i].Line) == 0 {
			b.name(locations[i], frames)
			named++
		}
	}
	if p, err = Merge(p); err != nil {
		return 0, 0, err
	}
	return named, len(calls), p.Write(out)
}

func parse(data []byte) (*pprof.Profile, error) {
	inflated, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(io.LimitReader(inflated, MaxBytes+1)); err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it inflates to over %d bytes", MaxBytes)
	}
	p, err := pprof.ParseUncompressed(data)
	if err != nil {
		return nil, err
	}
	return p, p.CheckValid()
}
