package server

import (
	"strings"
	"sync"
	"sync/atomic"

	"rate-limiting-go/plugin/kong"
)

// maxRelayed is how many of the latest lines wait for a request.
const maxRelayed = 32

// A relay passes the server's log on to Kong's. Kong does not see the output of a server that runs
// beside it, and logs that of one it started below its default level. A plugin can call kong.log only
// during a request, so lines wait for the next.
type relay struct {
	waiting atomic.Bool
	mu      sync.Mutex
	lines   []string
}

// Write takes one line of slog's text format.
func (r *relay) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines[max(len(r.lines)+1-maxRelayed, 0):], strings.TrimSpace(string(line)))
	r.waiting.Store(true)
	return len(line), nil
}

// forward queues the waiting lines on e.
func (r *relay) forward(e *kong.Event) {
	if !r.waiting.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.lines {
		switch _, level, _ := strings.Cut(line, " level="); {
		case strings.HasPrefix(level, "ERROR"):
			e.Log("err", line)
		case strings.HasPrefix(level, "WARN"):
			e.Log("warn", line)
		default:
			e.Log("notice", line)
		}
	}
	r.lines = nil
	r.waiting.Store(false)
}
