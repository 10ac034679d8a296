// An HTTP server on loopback and eight clients of it, for three seconds.
package main

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

func serve(response http.ResponseWriter, request *http.Request) {
	rows := map[int][]string{}
	for id := 0; id < 300; id++ {
		rows[id] = []string{"path", request.URL.Path}
	}
	compressed := gzip.NewWriter(response)
	defer compressed.Close()
	check(json.NewEncoder(compressed).Encode(rows))
}

func fetch(url string) {
	response, err := http.Get(url)
	check(err)
	defer response.Body.Close()
	_, err = io.Copy(sha256.New(), response.Body)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(serve))
	defer server.Close()
	deadline := time.Now().Add(3 * time.Second)
	var clients sync.WaitGroup
	for n := 0; n < 8; n++ {
		clients.Add(1)
		go func() {
			defer clients.Done()
			for time.Now().Before(deadline) {
				fetch(server.URL)
			}
		}()
	}
	clients.Wait()
}
