package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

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
	pdk    *pdk.FrontEnd
	bridge *bridge.FrontEnd
	conns  sync.WaitGroup
}

// Serve serves p until ctx ends, and then shuts it down. It logs to stderr.
func Serve(ctx context.Context, p Plugin, opts Options, stderr io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parting, part := context.WithCancel(context.WithoutCancel(ctx))
	defer part()
	aborting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()

	relay := &engine.Relay{}
	log := slog.New(slog.NewTextHandler(io.MultiWriter(relay, stderr), nil))
	registry, metrics := newRegistry(p.MetricsPrefix)
	runtime, err := p.Start(&Env{Log: log, Metrics: metrics, Draining: ctx.Done(), MaxKeys: opts.MaxKeys, MaxHeld: opts.MaxHeld, KeyPrefix: opts.KeyPrefix})
	if err != nil {
		return err
	}
	h := engine.NewHost(engine.HostOptions{
		Name: p.Name, NewEngine: runtime.NewEngine, Log: log, Relay: relay, Metrics: metrics,
		Draining: ctx, Parting: parting, Aborting: aborting,
	})
	s := &server{Host: h, pdk: pdk.New(h), bridge: bridge.New(h)}

	serveMetrics, err := s.bindMetrics(ctx, opts.MetricsListen, registry)
	if err != nil {
		return errors.Join(err, runtime.Close(ctx))
	}
	listener, err := listen(opts.Socket, opts.SocketMode) // last, since it takes the socket from a running server
	if err != nil {
		return errors.Join(err, runtime.Close(ctx))
	}
	go serveMetrics()
	log.Info("listening", "socket", opts.Socket, "version", Version)

	context.AfterFunc(ctx, func() {
		if listener.superseded() {
			time.AfterFunc(handoverTime, part)
		} else {
			part() // requests are failing or waiting until the next server is up, so there is no time to lose
		}
		listener.stop()
	})
	s.accept(listener)

	time.AfterFunc(finishTime, abort)
	waitAtMost(&s.conns, finishTime+abortTime)
	if err := runtime.Close(context.WithoutCancel(ctx)); err != nil {
		log.Warn("stopped before everything was flushed", "error", err)
	}
	return nil
}

// accept serves connections until the server drains.
func (s *server) accept(listener *listener) {
	defer listener.Close()
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case err == nil:
			s.conns.Go(func() { s.serve(conn) })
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
