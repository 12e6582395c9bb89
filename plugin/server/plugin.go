// Package server runs a Kong external plugin: its flags, its -dump, its socket and its metrics.
// Both front ends are served on the one socket.
//
// It takes the place of go-pdk's server.StartServer, whose schema has types only, in which a panic
// ends the process, and which has no shutdown in which to flush counters.
package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"rate-limiting-go/plugin/engine"

	"github.com/prometheus/client_golang/prometheus"
)

// Release is the release that this source belongs to. launcher.lua and the Makefile have it too.
const Release = "0.3.0"

// Version is what a server reports. A build may add to [Release] with -ldflags.
var Version = Release

// A Plugin is what a server serves.
type Plugin struct {
	Name          string
	Priority      int
	Phases        []string // of the go-pdk front end
	Schema        json.RawMessage
	MetricsPrefix string

	// Start returns the plugin's state. It must do no network I/O: until the socket listens, Kong
	// answers 500.
	Start func(*Env) (Runtime, error)
}

// A Runtime is a plugin's state that outlives its instances.
type Runtime interface {
	// NewEngine is called for each config in each Kong worker, and must do no network I/O. After an
	// error, which must quote no secret, the config's requests are answered with 500.
	NewEngine(config []byte) (engine.Engine, error)

	// Close is called once requests have stopped, and must return when ctx ends. It goes on for as
	// long as Redis takes what it has to deliver, and gives up soon after Redis stops answering.
	Close(ctx context.Context) error
}

// A Flusher is a [Runtime] that keeps counts in memory before it sends them to Redis.
type Flusher interface {
	// Flush sends them now, and goes on for as long as Redis takes them. The runtime stays in service.
	Flush(ctx context.Context) error
}

// Env is what a server gives its plugin.
type Env struct {
	// Log writes to standard error and to Kong's error log.
	Log *slog.Logger

	// Metrics adds the plugin's prefix to what is registered.
	Metrics prometheus.Registerer

	// Draining is closed when shutdown begins. Requests that are being held must be answered then.
	Draining <-chan struct{}

	// Socket is the path on which the server answers Kong.
	Socket string

	// FrontEnd returns "bridge" while a worker is connected by the bridge, else "go-pdk" if one has ever
	// connected by that, and else "".
	FrontEnd func() string

	// Unchecked returns how many requests the bridge has passed or refused without a server, plus how many
	// replies could not be settled.
	Unchecked func() int64

	MaxKeys   int
	MaxHeld   int
	KeyPrefix string
}

// Every calls f at each interval, in the background, until shutdown begins.
func (env *Env) Every(interval time.Duration, f func()) { go every(interval, env.Draining, f) }

// every calls f at each interval, and returns once stop is closed.
func every(interval time.Duration, stop <-chan struct{}, f func()) {
	tick := time.Tick(interval)
	for {
		select {
		case <-stop:
			return
		case <-tick:
			f()
		}
	}
}
