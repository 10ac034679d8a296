// A shop with planted faults: go build shop.go && ./shop PORT
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"sync"
	"time"
)

var (
	stockLock sync.Mutex
	kept      []byte
)

func readStock(http.ResponseWriter, *http.Request) {
	stockLock.Lock()
	defer stockLock.Unlock()
}

func recountStock(http.ResponseWriter, *http.Request) {
	stockLock.Lock()
	defer stockLock.Unlock()
	time.Sleep(400 * time.Millisecond)
}

func matchAll(http.ResponseWriter, *http.Request) {
	for began := time.Now(); time.Since(began) < 200*time.Millisecond; {
	}
}

func buildReport(http.ResponseWriter, *http.Request) {
	for page := 0; page < 200; page++ {
		kept = make([]byte, 1<<20)
	}
}

func main() {
	// Only pprof needs these.
	if os.Getenv("PPROF") != "" {
		runtime.SetMutexProfileFraction(1)
		runtime.SetBlockProfileRate(1)
	}
	http.HandleFunc("/", readStock)
	http.HandleFunc("/recount", recountStock)
	http.HandleFunc("/search", matchAll)
	http.HandleFunc("/report", buildReport)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
