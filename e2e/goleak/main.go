// goleak is a static Go program that keeps about a mebibyte more each second.
// Imports: none.
package main

import (
	"bytes"
	"runtime/pprof"
	"time"
)

var (
	_    = pprof.Lookup("heap") // Without it, the linker turns sampling off.
	kept [][]byte
)

func main() {
	for range time.Tick(50 * time.Millisecond) {
		kept = append(kept, bytes.Repeat([]byte{1}, 48<<10)) // the leaking line
		if len(kept) == 10_000 {
			return // Its limit should have ended it long before.
		}
	}
}
