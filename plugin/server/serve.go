package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/limiter/quickio"
	"rate-limiting-go/plugin/bridge"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/pdk"
)

// Requests end within the sum of these once a shutdown has begun, even with Redis stalled.
const (
	acceptTime = 20 * time.Millisecond  // for connections that Kong has already made
	finishTime = 500 * time.Millisecond // for requests to finish by themselves
	abortTime  = 250 * time.Millisecond // for them to finish once their context has ended
)

// handoverTime is the part of finishTime in which Kong's connections move to a server that has taken
// over the socket.
const handoverTime = 250 * time.Millisecond

type server struct {
	*engine.Host
	runtime     Runtime
	registry    *prometheus.Registry
	pdk         *pdk.FrontEnd
	bridge      *bridge.FrontEnd
	connections connections

	// Each of these begins the stage of a shutdown that has its name in [engine.HostOptions].
	drain, part, abort context.CancelFunc
}

// Serve serves p until ctx ends, and then shuts it down. It logs to Kong's error log and to stderr.
func Serve(ctx context.Context, p Plugin, opts Options, stderr io.Writer) error {
	relay := &engine.Relay{}
	output := engine.NewLogWriter(stderr)
	defer output.Close(lastLinesTime)
	logTo := io.MultiWriter(relay, output)
	if opts.launch != nil {
		// Here stderr is a file that nobody rotates. It gets only what Kong was no longer there to take.
		logTo = relay
		defer printTrouble(relay.Take, output)
	}
	s, err := newServer(ctx, p, opts, slog.New(slog.NewTextHandler(logTo, nil)), relay)
	if err != nil {
		return err
	}
	defer s.abort()
	defer s.part()
	defer s.drain()
	countDroppedLines(s.Metrics, output)

	socket, err := s.open(opts)
	if err != nil {
		return errors.Join(err, s.runtime.Close(ctx))
	}
	s.Log.Info("listening", "socket", opts.Socket, "version", Version)
	context.AfterFunc(s.Draining, func() { s.stopAccepting(socket) })
	go func() {
		s.Watch()
		s.drain()
	}()
	s.accept(socket)
	if s.Stuck() {
		return s.finishStuck(context.WithoutCancel(ctx))
	}
	s.finish(context.WithoutCancel(ctx))
	return nil
}

// lastLinesTime is the longest that a server's exit waits for stderr.
const lastLinesTime = 500 * time.Millisecond

func countDroppedLines(metrics prometheus.Registerer, output *engine.LogWriter) {
	metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "dropped_log_lines_total",
		Help: "Log lines that were not written to standard error, because nothing was reading it.",
	}, func() float64 { return float64(output.Dropped()) }))
}

// printTrouble prints the warnings and errors among the lines that take returns.
func printTrouble(take func() []engine.Line, out io.Writer) {
	for _, line := range take() {
		if line.Level != "notice" {
			fmt.Fprintln(out, line.Text)
		}
	}
}

// newServer starts p. Shutdown begins when ctx ends.
func newServer(ctx context.Context, p Plugin, opts Options, log *slog.Logger, relay *engine.Relay) (*server, error) {
	s := &server{}
	host := engine.HostOptions{Name: p.Name, Log: log, Relay: relay}
	host.Draining, s.drain = context.WithCancel(ctx)
	host.Parting, s.part = context.WithCancel(context.WithoutCancel(ctx))
	host.Aborting, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	s.registry, host.Metrics = newRegistry(p.MetricsPrefix)
	host.NewEngine = func(config []byte) (engine.Engine, error) { return s.runtime.NewEngine(config) }
	s.Host = engine.NewHost(host)
	s.pdk = pdk.New(s.Host)
	s.bridge = bridge.New(s.Host)

	runtime, err := p.Start(&Env{
		Log:       log,
		Metrics:   host.Metrics,
		Draining:  host.Draining.Done(),
		Socket:    opts.Socket,
		FrontEnd:  s.frontEnd,
		Unchecked: func() int64 { return s.bridge.Unchecked() + s.Lost() },
		MaxKeys:   opts.MaxKeys,
		MaxHeld:   opts.MaxHeld,
		KeyPrefix: opts.KeyPrefix,
	})
	if err != nil {
		s.drain()
		return nil, err
	}
	s.runtime = runtime
	return s, nil
}

// frontEnd is [Env.FrontEnd].
func (s *server) frontEnd() string {
	switch {
	case s.bridge.Workers() > 0:
		return "bridge"
	case s.pdk.Used():
		return "go-pdk"
	default:
		return ""
	}
}

// open opens the server's ports and returns Kong's socket. Taking that from a running server comes after
// the step that a wrong flag makes fail.
func (s *server) open(opts Options) (socket *listener, err error) {
	var metricsPort net.Listener
	if opts.MetricsListen != "" {
		metricsPort, err = openMetricsPort(opts.MetricsListen)
		if err != nil {
			return nil, err
		}
	}
	socket, err = listen(opts.Socket, opts.SocketMode)
	if err != nil {
		return nil, err
	}
	if opts.MetricsListen != "" {
		go s.serveMetrics(metricsPort, opts.MetricsListen)
	}
	if opts.launch != nil {
		err = s.serveControl(opts.launch)
	}
	return socket, err
}

// accept serves connections until shutdown begins.
func (s *server) accept(socket *listener) {
	defer socket.Close()
	for {
		conn, err := socket.AcceptUnix()
		switch {
		case err == nil:
			s.connections.Go(func() { s.serve(conn) })
		case s.Draining.Err() != nil:
			return
		default: // out of descriptors, which passes as requests finish
			s.Complain("cannot accept a connection from Kong", err)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// serve gives a connection to the front end that its first bytes call for.
func (s *server) serve(socket *net.UnixConn) {
	defer socket.Close()
	stream := quickio.Wrap(socket)
	in := bufio.NewReaderSize(stream, 1024)
	if bridge.Greets(in) {
		s.bridge.Serve(in, stream, socket)
	} else {
		s.pdk.Serve(in, stream, socket)
	}
}

// stopAccepting is the first step of a shutdown.
func (s *server) stopAccepting(socket *listener) {
	if socket.superseded() {
		time.AfterFunc(handoverTime, s.part)
	} else {
		s.part() // requests are failing or waiting until the next server is up, so there is no time to lose
	}
	socket.stop()
}

// finish lets the requests in hand end, and sends the last counts to Redis.
func (s *server) finish(ctx context.Context) {
	time.AfterFunc(finishTime, s.abort)
	s.connections.waitAtMost(finishTime + abortTime)
	err := s.runtime.Close(ctx)
	if err != nil {
		s.Log.Warn("stopped before everything was flushed", "error", err)
	}
}

// stuckFlushTime is the longest that a stuck server waits for its last flush, which may be stuck too.
const stuckFlushTime = 2 * time.Second

// finishStuck is finish for a server whose engine is stuck. Its error makes whatever runs it start another.
func (s *server) finishStuck(ctx context.Context) error {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		s.finish(ctx)
	}()
	select {
	case <-finished:
	case <-time.After(stuckFlushTime):
	}
	return errors.New("a request was stuck")
}

// connections counts the connections that are being served. Unlike a [sync.WaitGroup], it may be waited
// for while more arrive.
type connections struct{ open atomic.Int64 }

// Go serves a connection in the background.
func (c *connections) Go(serve func()) {
	c.open.Add(1)
	go func() {
		defer c.open.Add(-1)
		serve()
	}()
}

// waitAtMost returns when no connection is left, or after d.
func (c *connections) waitAtMost(d time.Duration) {
	deadline := time.Now().Add(d)
	for c.open.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}
