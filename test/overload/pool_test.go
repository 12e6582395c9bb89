package overload

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A pool is an upstream with a fixed number of workers and an unbounded queue. Like most servers, it
// finishes a request even if the caller has gone.
type pool struct {
	workers chan struct{}
	work    time.Duration // on average; it varies evenly by a quarter either way
	done    chan struct{}

	failing atomic.Bool  // it answers 500 at once
	stalled sync.RWMutex // while it is locked, no work is finished

	mu     sync.Mutex
	random *rand.Rand
	inside int // queued or being served
	peak   int
}

func newPool(workers int, work time.Duration) *pool {
	return &pool{
		workers: make(chan struct{}, workers),
		work:    work,
		done:    make(chan struct{}),
		random:  rand.New(rand.NewPCG(1, 1)),
	}
}

// capacity is in requests a second.
func (p *pool) capacity() float64 { return float64(cap(p.workers)) / p.work.Seconds() }

func (p *pool) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	work := p.enter()
	defer p.leave()
	if p.failing.Load() {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	select {
	case p.workers <- struct{}{}:
	case <-p.done:
		return
	}
	time.Sleep(work)
	p.stalled.RLock()
	<-p.workers
	p.stalled.RUnlock()
}

func (p *pool) enter() (work time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inside++
	p.peak = max(p.peak, p.inside)
	return time.Duration(float64(p.work) * (0.75 + p.random.Float64()/2))
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inside--
}

func (p *pool) holding() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inside
}

// takePeak returns the most requests that were inside at once, and starts afresh.
func (p *pool) takePeak() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	peak := p.peak
	p.peak = p.inside
	return peak
}
