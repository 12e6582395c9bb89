package engine

import (
	"runtime"
	"sync"
	"time"
)

// watchInterval is how often the watchdog looks at the calls into engines.
const watchInterval = 250 * time.Millisecond

// A watchdog notices a call that does not return.
//
// It counts its own looks, not the time. A process that is starved of CPU or suspended takes no looks
// either, so neither makes a call overdue.
type watchdog struct {
	mu        sync.Mutex
	looksLeft []int // for each call in progress; 0 marks a place that is free
	free      []int
}

// A watch is a call's place in a watchdog.
type watch int

// start watches a call that should return within patience.
func (w *watchdog) start(patience time.Duration) watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.free) == 0 {
		w.free = append(w.free, len(w.looksLeft))
		w.looksLeft = append(w.looksLeft, 0)
	}
	place := w.free[len(w.free)-1]
	w.free = w.free[:len(w.free)-1]
	w.looksLeft[place] = int(patience/watchInterval) + 1
	return watch(place)
}

func (w *watchdog) stop(call watch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.looksLeft[call] = 0
	w.free = append(w.free, int(call))
}

// look reports whether a call is overdue.
func (w *watchdog) look() bool {
	runtime.Gosched() // a call that only lacks a turn on the CPU gets one first
	w.mu.Lock()
	defer w.mu.Unlock()
	for place, left := range w.looksLeft {
		if left == 1 {
			return true
		}
		w.looksLeft[place] = max(left-1, 0)
	}
	return false
}
