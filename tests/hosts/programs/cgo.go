// Calls C from many goroutines. Go preempts them with SIGURG and profiles them with SIGPROF.
package main

/*
#include <stdlib.h>
#include <string.h>

static int fill(int size)
{
    char *volatile block = calloc(size + 1, 1);
    int length = strlen(memset(block, 'x', size));
    free(block);
    return length;
}
*/
import "C"

import (
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
)

func main() {
	fmt.Println(pprof.StartCPUProfile(io.Discard))
	var stop int32
	go func() {
		for atomic.LoadInt32(&stop) == 0 { // only a signal can preempt this
		}
	}()
	sums := make(chan int)
	for worker := 0; worker < 16; worker++ {
		go func() {
			sum := 0
			for size := 0; size < 20000; size++ {
				sum += int(C.fill(C.int(size)))
			}
			runtime.GC()
			sums <- sum
		}()
	}
	for worker := 0; worker < 16; worker++ {
		fmt.Println(<-sums)
	}
	atomic.StoreInt32(&stop, 1)
	pprof.StopCPUProfile()
	fmt.Println(exec.Command("sh", "-c", "exit 3").Run())
	C.exit(0) // Go's own exit passes libc by, and an agent inside would lose the last interval.
}
