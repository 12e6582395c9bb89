package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"rate-limiting-go/plugin/launcher"
)

// hangUpTime is how long a flush waits for Kong's connections to end, so that what the workers sent last
// is counted before it.
const hangUpTime = 250 * time.Millisecond

// A launch describes a server that the bridge runs.
type launch struct {
	dir   launcher.Dir
	build string
}

// runForBridge runs one of the commands that package launcher describes.
func runForBridge(ctx context.Context, p Plugin, args []string, stdout, stderr io.Writer) error {
	switch command := args[0]; {
	case command == "prepare" && len(args) == 4:
		dir := launcher.Dir(args[1])
		user := args[2]
		wanted := args[3]
		if own := p.Name + " " + Release; own != wanted {
			return fmt.Errorf("%s is %s, and the bridge needs %s", os.Args[0], own, wanted)
		}
		return launcher.Prepare(dir, user, stdout)
	case command == "launch" && len(args) == 3:
		return launcher.Launch(launcher.Dir(args[1]), args[2] == "upgrade", stdout)
	case command == "serve" && len(args) == 3:
		return serveLaunched(ctx, p, &launch{dir: launcher.Dir(args[1]), build: args[2]}, stderr)
	case command == "flush" && len(args) == 2:
		return launcher.Flush(launcher.Dir(args[1]), stdout)
	default:
		return unexpectedArgument(command)
	}
}

// serveLaunched serves p until Kong has gone.
func serveLaunched(ctx context.Context, p Plugin, l *launch, stderr io.Writer) error {
	flags, err := parseFlags(p.Name, flagsFromEnvironment(p))
	if err != nil {
		return err
	}
	flags.Socket = l.dir.Socket()
	flags.launch = l

	ctx, err = launcher.Attach(ctx, l.dir)
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGHUP) // it means a reload, and may be sent to all of Kong's processes
	tuneRuntime(flags.MaxKeys)
	return Serve(ctx, p, flags.Options, stderr)
}

// flagsFromEnvironment returns the flags of a server that the bridge runs. Both servers read
// RATE_LIMITING_FLAGS. They cannot share a port, so the metrics' address there is the rate limiter's.
func flagsFromEnvironment(p Plugin) []string {
	args := strings.Fields(os.Getenv("RATE_LIMITING_FLAGS"))
	if p.Name == "backpressure-go" {
		args = append(args, "-metrics-listen=")
		args = append(args, strings.Fields(os.Getenv("RATE_LIMITING_BACKPRESSURE_FLAGS"))...)
	}
	return args
}

// serveControl answers the launcher on the control socket until shutdown begins, and tells it that the
// server is up.
func (s *server) serveControl(l *launch) error {
	mux := s.metricsHandler()
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		status := launcher.Status{PID: os.Getpid(), Build: l.build}
		_ = json.NewEncoder(w).Encode(status) // it fails only if the launcher has gone
	})
	mux.HandleFunc("POST /flush", func(w http.ResponseWriter, r *http.Request) {
		err := s.flush(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})

	socket, err := listen(l.dir.ControlSocket(), 0o600)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: mux, ReadHeaderTimeout: readHeaderTimeout}
	// A flush that is under way goes on: in a container, the worker that waits for it keeps the server alive.
	context.AfterFunc(s.Draining, func() { socket.Close() })
	go web.Serve(socket) //nolint:errcheck // it returns when the socket is closed
	return launcher.Announce(l.dir)
}

// watchOtherServers logs what the server that this one has replaced says as it ends, such as that it has lost
// counts: Kong's workers have left it by then. It shuts this server down once another has its socket, in case
// the launcher could not tell it to.
func (s *server) watchOtherServers(dir launcher.Dir, socket *listener) {
	every(2*time.Second, s.Draining.Done(), func() {
		if socket.superseded() {
			s.drain()
			return
		}
		for _, line := range launcher.EarlierErrors(dir) {
			s.Log.Warn(line)
		}
	})
}

// flush sends Redis all that the server has counted.
func (s *server) flush(ctx context.Context) error {
	flusher, batches := s.runtime.(Flusher)
	if !batches {
		return nil
	}
	s.connections.waitAtMost(hangUpTime)
	return flusher.Flush(ctx)
}
