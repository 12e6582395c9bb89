package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/limiter/quickio"
	"rate-limiting-go/plugin/bridge"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/pdk"
)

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
	log := openLog(stderr, opts.launch != nil)
	defer log.close()
	s, err := newServer(ctx, p, opts, log)
	if err != nil {
		return err
	}
	defer s.abort()
	defer s.part()
	defer s.drain()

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

// newServer starts p. Shutdown begins when ctx ends.
func newServer(ctx context.Context, p Plugin, opts Options, log *serverLog) (*server, error) {
	s := &server{}
	host := engine.HostOptions{Name: p.Name, Log: log.Logger, Relay: log.relay}
	host.Draining, s.drain = context.WithCancel(ctx)
	host.Parting, s.part = context.WithCancel(context.WithoutCancel(ctx))
	host.Aborting, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	s.registry, host.Metrics = newRegistry(p.MetricsPrefix)
	log.countDroppedLines(host.Metrics)
	host.NewEngine = func(config []byte) (engine.Engine, error) { return s.runtime.NewEngine(config) }
	s.Host = engine.NewHost(host)
	s.pdk = pdk.New(s.Host)
	s.bridge = bridge.New(s.Host)

	runtime, err := p.Start(&Env{
		Log:       log.Logger,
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
		go s.watchOtherServers(opts.launch.dir, socket)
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
