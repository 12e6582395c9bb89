package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

// Shutdown takes at most the sum of these, even with Redis stalled.
const (
	acceptTime = 20 * time.Millisecond   // for connections that Kong has already made
	finishTime = 500 * time.Millisecond  // for requests to finish by themselves
	abortTime  = 250 * time.Millisecond  // for them to finish once their context has ended
	closeTime  = 1500 * time.Millisecond // for the runtime to flush
)

// handoverTime is the part of finishTime in which Kong's connections move to a server that has taken
// over the socket.
const handoverTime = 250 * time.Millisecond

// Each of the stages of a shutdown begins when its context ends.
type stages struct {
	draining context.Context // no more events are handled
	parting  context.Context // no more commands are answered
	aborting context.Context // the events in hand are cut short
}

// logInterval is how often an error that may come with every request is logged.
const logInterval = 10 * time.Second

type server struct {
	log       *slog.Logger
	relay     *relay
	instances *instances
	errors    prometheus.Counter
	panics    prometheus.Counter
	complain  rate.Sometimes // about connections
	conns     sync.WaitGroup
}

// Serve serves p until ctx ends, and then shuts it down. It logs to stderr.
func Serve(ctx context.Context, p Plugin, opts Options, stderr io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{relay: &relay{}, complain: rate.Sometimes{Interval: logInterval}}
	s.log = slog.New(slog.NewTextHandler(io.MultiWriter(s.relay, stderr), nil))
	registry, metrics := newRegistry(p.MetricsPrefix)
	s.errors = promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "errors_total", Help: "Events that could not be handled, for an unusable config, a panic or an unreadable reply from Kong.",
	})
	s.panics = promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "panics_total", Help: "Panics in a handler, each answered with 500.",
	})

	env := &Env{Log: s.log, Metrics: metrics, Draining: ctx.Done(), MaxKeys: opts.MaxKeys, MaxHeld: opts.MaxHeld, KeyPrefix: opts.KeyPrefix}
	runtime, err := p.Start(env)
	if err != nil {
		return err
	}
	s.instances = newInstances(env, runtime)

	listener, err := listen(opts.Socket, opts.SocketMode)
	if err == nil && opts.MetricsListen != "" {
		err = s.serveMetrics(ctx, opts.MetricsListen, registry)
	}
	if err != nil {
		return errors.Join(err, runtime.Close(ctx))
	}
	s.log.Info("listening", "socket", opts.Socket, "version", Version)

	parting, part := context.WithCancel(context.WithoutCancel(ctx))
	aborting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(ctx, func() {
		if listener.superseded() {
			time.AfterFunc(handoverTime, part)
		} else {
			part() // Kong is failing requests until the next server is up, so there is no time to lose
		}
		listener.stop()
	})
	s.accept(stages{ctx, parting, aborting}, listener)

	time.AfterFunc(finishTime, abort)
	waitAtMost(&s.conns, finishTime+abortTime)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	if err := runtime.Close(closing); err != nil {
		s.log.Warn("stopped before everything was flushed", "error", err)
	}
	return nil
}

// accept serves connections until the server drains.
func (s *server) accept(until stages, listener *listener) {
	defer listener.Close()
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case err == nil:
			s.conns.Go(func() { s.serveConn(until, conn) })
		case until.draining.Err() != nil:
			return
		default: // out of descriptors, which passes as requests finish
			s.complain.Do(func() { s.log.Error("cannot accept a connection from Kong", "error", err) })
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func waitAtMost(wg *sync.WaitGroup, d time.Duration) {
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(d):
	}
}
