// Works under pprof labels, and then without.
package main

import (
	"context"
	"runtime/pprof"
	"time"
)

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
	}
}

//go:noinline
func labelled(context.Context) { spin() }

//go:noinline
func plain() { spin() }

func main() {
	pprof.Do(context.Background(), pprof.Labels("tenant", "acme", "route", "/cart"), labelled)
	plain()
}
