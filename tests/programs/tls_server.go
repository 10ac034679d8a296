// Serves HTTP/2 over TLS, and prints its port.
package main

import (
	"fmt"
	"net"
	"net/http"
)

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	answer := func(writer http.ResponseWriter, _ *http.Request) { fmt.Fprint(writer, "ok") }
	panic(http.ServeTLS(listener, http.HandlerFunc(answer), "both.pem", "both.pem"))
}
