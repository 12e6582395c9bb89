package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

// Shutdown takes at most the sum of these, even with Redis stalled.
const (
	finishTime = 500 * time.Millisecond  // for requests to finish by themselves
	abortTime  = 250 * time.Millisecond  // for them to finish once their context has ended
	closeTime  = 1500 * time.Millisecond // for the runtime to flush
)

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
	context.AfterFunc(ctx, func() { listener.Close() })

	requests, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	s.accept(ctx, requests, listener)

	time.AfterFunc(finishTime, abort)
	waitAtMost(&s.conns, finishTime+abortTime)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	if err := runtime.Close(closing); err != nil {
		s.log.Warn("stopped before everything was flushed", "error", err)
	}
	return nil
}

// listen takes over path in one step, and leaves it behind when closed. During a reload Kong runs
// two servers for a while: connections must never find the path missing, and the old server must not
// remove the new one's socket.
func listen(path string, mode os.FileMode) (*net.UnixListener, error) {
	const maxPath = 103 // sun_path on macOS and the BSDs; Linux allows four more
	if len(path) > maxPath {
		return nil, fmt.Errorf("the socket path %s is longer than %d bytes", path, maxPath)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	temporary := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%08x", randomID()))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: temporary})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(temporary, mode), os.Rename(temporary, path)); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// accept serves connections until ctx ends. Their events are handled under requests.
func (s *server) accept(ctx, requests context.Context, listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case err == nil:
			s.conns.Go(func() { s.serveConn(ctx, requests, conn) })
		case ctx.Err() != nil:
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
