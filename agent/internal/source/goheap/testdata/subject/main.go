// A program that holds known objects and goroutines. For each line of input, it does what the line says and
// answers with a line. The comments in capitals mark the lines that a reader must name.
package main

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

type shelf[T any] struct{ items []T }

func (s *shelf[T]) keep(item T) { s.items = append(s.items, item) }

var (
	kept    shelf[[]byte]
	garbage []byte
)

// It is small enough to be inlined.
func body() []byte {
	return bytes.Repeat([]byte{1}, 4096) // HEAP
}

func await(never chan int) {
	<-never // WAIT
}

func main() {
	fmt.Println("ready")
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		answer := "done"
		switch commands.Text() {
		case "keep":
			for range 256 {
				kept.keep(body()) // CALLER
				garbage = make([]byte, 1024)
			}
		case "collect":
			runtime.GC()
		case "block":
			for range 5000 {
				go func() { await(make(chan int)) }() // START
			}
			for buffer := make([]byte, 16<<20); bytes.Contains(buffer[:runtime.Stack(buffer, true)], []byte("[runnable")); {
				time.Sleep(50 * time.Millisecond)
			}
		case "churn":
			answer = churn()
		}
		fmt.Println(answer)
	}
}

// churn starts and ends goroutines and threads, moves their stacks and collects. Its answer is always the same.
func churn() string {
	var sum atomic.Uint64
	var descend func(depth int) uint64
	descend = func(depth int) uint64 {
		garbage := make([]byte, 64+depth)
		if depth == 0 {
			time.Sleep(time.Millisecond)
			return 0
		}
		return descend(depth-1) + uint64(sha256.Sum256(garbage)[0])
	}
	for range 40 {
		var all sync.WaitGroup
		for i := range 100 {
			all.Add(1)
			go func() {
				defer all.Done()
				if i%50 == 0 {
					runtime.LockOSThread() // The thread ends with the goroutine.
				}
				sum.Add(descend(i * 2))
			}()
		}
		runtime.GC()
		all.Wait()
	}
	return fmt.Sprint(sum.Load())
}
