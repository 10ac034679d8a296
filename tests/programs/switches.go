// Spends a while in each of the ways in which Go leaves a goroutine's stack.
package main

/*
#cgo CFLAGS: -O1 -D_GNU_SOURCE -fomit-frame-pointer
#include "common.h"
void calledBack(void);
__attribute__((weak)) FRAME void after_callback(void) { spin(200 * MS); }
__attribute__((weak)) FRAME void in_c(void) { calledBack(), after_callback(); }
*/
import "C"

import (
	"runtime"
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func repeat(length time.Duration, work func()) {
	for until := cpuTime() + length*time.Millisecond; cpuTime() < until; {
		for i := 0; i < 100; i++ {
			work()
		}
	}
}

//go:noinline
func descend(n int) int {
	var pad [64]int
	pad[n%64] = n
	if n == 0 {
		return 0
	}
	return descend(n-1) + pad[(n+1)%64]
}

func grow() {
	done := make(chan int)
	go func() { done <- descend(300) }()
	<-done
}

func yield() { runtime.Gosched() }

var text [1024]byte

func trace() { runtime.Stack(text[:], false) }

func readClock() { time.Now() }

func signal() { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGWINCH) }

// It moves the goroutine's stack, while frames of C are between its own and its caller's.
//
//export calledBack
func calledBack() {
	descend(3000)
	repeat(200, readClock)
}

//go:noinline
func callC() { C.in_c() }

func main() {
	repeat(300, grow)
	repeat(500, yield)
	repeat(200, trace)
	repeat(500, signal)
	callC()
}
