//go:build !noprofiler

package main

import "runtime/pprof"

// The import alone would not do: the linker turns sampling off unless the heap profile can be reached.
var _ = pprof.Lookup("heap")
