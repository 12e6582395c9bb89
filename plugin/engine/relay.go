package engine

import (
	"strings"
	"sync"
	"sync/atomic"
)

// maxRelayed is how many of the latest lines a Relay keeps.
const maxRelayed = 32

// A Relay keeps the server's log lines until a front end can pass them on to Kong's error log. Kong
// does not see the output of a server that runs beside it, and logs that of one that it started below
// its default level. The zero value is empty.
type Relay struct {
	waiting atomic.Bool
	mu      sync.Mutex
	lines   []Line
}

// A Line is for Kong's error log.
type Line struct {
	Level string // "err", "warn" or "notice"
	Text  string
}

// Write takes one line of slog's text format.
func (r *Relay) Write(text []byte) (int, error) {
	line := Line{"notice", strings.TrimSpace(string(text))}
	switch _, level, _ := strings.Cut(line.Text, " level="); {
	case strings.HasPrefix(level, "ERROR"):
		line.Level = "err"
	case strings.HasPrefix(level, "WARN"):
		line.Level = "warn"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines[max(len(r.lines)+1-maxRelayed, 0):], line)
	r.waiting.Store(true)
	return len(text), nil
}

// Take removes and returns the waiting lines.
func (r *Relay) Take() (lines []Line) {
	if !r.waiting.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lines = r.lines
	r.lines = nil
	r.waiting.Store(false)
	return lines
}
