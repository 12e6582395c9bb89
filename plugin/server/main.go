package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"rate-limiting-go/limiter/keytable"
)

// Main runs p as a program, and does not return.
func Main(p Plugin) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// When Kong has started the server and its worker exits first, a log line must not end the flush.
	signal.Ignore(syscall.SIGPIPE)
	err := run(ctx, p, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, p Plugin, args []string, stdout, stderr io.Writer) error {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return runForBridge(ctx, p, args, stdout, stderr)
	}
	flags, err := parseFlags(p.Name, args)
	switch {
	case err != nil:
		return err
	case flags.version:
		_, err := fmt.Fprintln(stdout, p.Name, Version)
		return err
	case flags.dump:
		return json.NewEncoder(stdout).Encode(describe(p, flags.Socket))
	}
	tuneRuntime(flags.MaxKeys)
	return Serve(ctx, p, flags.Options, stderr)
}

// ballast makes Go collect garbage less often. The server's own heap is so small that a few dozen bodies
// would start a collection. Nothing touches these bytes, so they take no memory themselves.
var ballast []byte

// tuneRuntime fits Go's runtime to a machine that is mainly Kong's, unless GOMEMLIMIT or GOMAXPROCS is set.
func tuneRuntime(maxKeys int) {
	ballast = make([]byte, 8<<20)
	runtime.KeepAlive(ballast)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(keytable.MemoryLimit(maxKeys))
	}
	// Requests come in bursts. With a thread for each core, Go wakes them all for each burst, and they
	// take the cores from Kong's workers.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/2, 1))
	}
}

// A description is what Kong reads from a plugin's query command.
type description struct {
	Protocol   string
	SocketPath string
	Plugins    []pluginDescription
}

type pluginDescription struct {
	Name     string
	Version  string
	Priority int
	Phases   []string
	Schema   json.RawMessage
}

func describe(p Plugin, socket string) description {
	plugin := pluginDescription{
		Name:     p.Name,
		Version:  Version,
		Priority: p.Priority,
		Phases:   p.Phases,
		Schema:   p.Schema,
	}
	return description{Protocol: "ProtoBuf:1", SocketPath: socket, Plugins: []pluginDescription{plugin}}
}
