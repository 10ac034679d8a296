// Usage: shop PORT
package main

import (
	"net/http"
	"os"
	"sync"
	"time"
)

var stock sync.Mutex
var orders = make(chan chan int)

//go:noinline
func spin() {
	for began := time.Now(); time.Since(began) < 200*time.Millisecond; {
	}
}

//go:noinline
func readStock() { stock.Lock(); stock.Unlock() }

//go:noinline
func recount() { stock.Lock(); time.Sleep(400 * time.Millisecond); stock.Unlock() }

//go:noinline
func shipOrders() {
	for done := range orders {
		time.Sleep(300 * time.Millisecond)
		done <- 1
	}
}

//go:noinline
func order() { done := make(chan int); orders <- done; <-done }

//go:noinline
func resize(group *sync.WaitGroup) { spin(); group.Done() }

//go:noinline
func askBackend() {
	if answer, err := http.Get("http://127.0.0.1:" + os.Args[1] + "/backend"); err == nil {
		answer.Body.Close()
	}
}

//go:noinline
func first() { time.Sleep(20 * time.Millisecond); spin() }

//go:noinline
func second() { time.Sleep(40 * time.Millisecond); spin() }

func main() {
	go shipOrders()
	for path, page := range map[string]func(){
		"/": func() {}, "/stock": readStock, "/recount": recount, "/order": order, "/ask": askBackend,
		"/first": first, "/second": second,
		"/warm":    func() { <-time.After(800 * time.Millisecond) },
		"/backend": func() { time.Sleep(300 * time.Millisecond) },
		"/resize": func() {
			var group sync.WaitGroup
			group.Add(1)
			go resize(&group)
			group.Wait()
		},
	} {
		page := page
		http.HandleFunc(path, func(http.ResponseWriter, *http.Request) { page() })
	}
	http.ListenAndServe("127.0.0.1:"+os.Args[1], nil)
}
