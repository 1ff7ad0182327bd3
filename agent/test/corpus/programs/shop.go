//go:build ignore

// An HTTP service for the corpus. It links no profiler. Requests are /ROUTE/KEY.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/debug"
	"sync"
	"time"
)

var (
	mutex    sync.Mutex
	pages    = map[string][]byte{}
	sessions [][]byte
)

func render(key string, bytesWanted int) []byte {
	line := fmt.Appendf(nil, "product %8s ", key)
	return bytes.Repeat(line, bytesWanted/len(line))
}

var routes = map[string]func(key string){
	"page": func(key string) {
		for old := range pages {
			if len(pages) < 300 {
				break
			}
			delete(pages, old)
		}
		pages[key] = render(key, 20_000)
	},
	// Leaks: nothing ever trims the slice.
	"session": func(key string) { sessions = append(sessions, render(key, 50_000)) },
	// Leaks goroutines: nobody reads their answers.
	"watch": func(key string) {
		for range 20 {
			answer := make(chan string)
			go func() { answer <- key }()
		}
	},
	// Takes much memory for a moment, and gives it back.
	"report": func(key string) {
		report := render(key, 64<<20)
		time.Sleep(3 * time.Second)
		pages["report"] = bytes.Clone(report[:100])
		debug.FreeOSMemory()
	},
}

func main() {
	http.HandleFunc("/{route}/{key}", func(_ http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		routes[r.PathValue("route")](r.PathValue("key"))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
