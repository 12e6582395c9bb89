// Package harness runs the real plugin servers behind a gateway, on loopback, for the specs, the
// fault tests, the benchmark and the demo. Tests use it through package gatewaytest.
//
// Whatever it starts ends with the program that started it, even one that is killed.
package harness

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"

	"golang.org/x/sync/errgroup"

	"rate-limiting-go/test/redistest"
)

// A Gateway is what a stack's nodes run.
type Gateway string

// The gateways, spelled as in the variable GATEWAY.
const (
	StandIn Gateway = "standin" // test/standin
	Kong    Gateway = "kong"    // the kong on PATH, DB-less
	Compose Gateway = "compose" // the docker compose stack, already running
)

// Selected returns the gateway that GATEWAY names, by default the stand-in.
func Selected() Gateway { return cmp.Or(Gateway(os.Getenv("GATEWAY")), StandIn) }

// Options describe a stack. The zero value is one node with the rate limiter, no Redis and no routes.
type Options struct {
	Gateway Gateway // by default [Selected]
	Config  string  // declarative configuration; see [Stack.Load]
	Nodes   int     // by default 1
	Workers int     // of each Kong node, by default 2

	// These hold an entry for each node. A missing or empty entry takes the default.
	FrontEnds []FrontEnd // by default [SelectedFrontEnd]
	Releases  []Release  // by default this tree
	Limiters  []string   // the path of a rate-limiting-go binary, by default the release's

	// Launched has the bridge run the servers, on real Kong. It sets [Node.Launched].
	Launched bool

	// Hybrid makes the nodes data planes of [Stack.ControlPlane], on real Kong and Postgres. They have no
	// Admin API. The control plane has the first node's release.
	Hybrid bool

	// Adjust, if set, may change each node before it first starts.
	Adjust func(index int, n *Node)

	// Postgres runs real Kong on an empty database. It is configured through the Admin API, so
	// Config and [Stack.Load] do not apply.
	Postgres bool

	Redis    bool         // start a Redis and name it in RATE_LIMITING_REDIS_URL
	Upstream http.Handler // by default it answers 200 with an [Echo]

	Backpressure bool     // run backpressure-go too
	Plugins      []Plugin // further plugin servers
	StartCmd     bool     // Kong starts the plugin servers itself; real Kong only
	ServerFlags  []string // for rate-limiting-go and backpressure-go
	ServerEnv    []string // NAME=value, for every plugin server

	TrustedIPs string   // peers whose X-Forwarded-For is believed, as in kong.conf
	KongEnv    []string // NAME=value: Kong's settings, and secrets for its env vault
}

// ofNode returns a node's entry in one of the lists of [Options], or the zero value if it has none.
func ofNode[T any](list []T, node int) (entry T) {
	if node < len(list) {
		entry = list[node]
	}
	return entry
}

// A Plugin is a plugin server that the caller has built.
type Plugin struct {
	Name  string
	Path  string   // must take -dump and -kong-prefix, and let Kong's workers write to its socket
	Flags []string // further arguments
}

// A Stack is a set of gateway nodes with one configuration, and what they depend on.
type Stack struct {
	Gateway Gateway
	Nodes   []*Node
	Redis   *redistest.Server // nil unless asked for, and on Compose

	ControlPlane *Node // nil unless the stack is hybrid

	// Dir is a scratch directory that Kong's workers can write to. Empty on Compose.
	Dir string
	// UpstreamAddr and RedisAddr are host:port as the nodes reach them.
	UpstreamAddr, RedisAddr string

	opts     Options
	loaded   string // identifies the configuration last loaded
	salt     string // see Reset
	cleanups []func() error
}

// Start starts a stack and waits until every node serves opts.Config. The caller closes it.
// On Compose it attaches to the running stack, and Config is the only option that applies.
func Start(opts Options) (*Stack, error) {
	s := &Stack{Gateway: cmp.Or(opts.Gateway, Selected()), opts: opts}
	var err error
	switch s.Gateway {
	case StandIn, Kong:
		err = s.start()
	case Compose:
		err = s.attach()
	default:
		err = fmt.Errorf("GATEWAY is %q: use kong or compose, or leave it unset for the stand-in", s.Gateway)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stack) start() error {
	dir, remove, err := scratchDir()
	if err != nil {
		return err
	}
	s.Dir = dir
	s.cleanups = append(s.cleanups, remove)
	if s.Gateway == Kong {
		if err := s.copyBridge(); err != nil {
			return err
		}
	}

	upstream := newUpstream(s.opts.Upstream)
	s.UpstreamAddr = upstream.Listener.Addr().String()
	s.cleanups = append(s.cleanups, upstream.Config.Close)

	if s.opts.Redis {
		s.Redis, err = redistest.Start(redistest.Options{})
		if err != nil {
			return err
		}
		s.RedisAddr = s.Redis.Addr()
		s.cleanups = append(s.cleanups, func() error { s.Redis.Close(); return nil })
	}

	for i := range cmp.Or(s.opts.Nodes, 1) {
		n, err := newNode(s, fmt.Sprint("node", i), i)
		if err != nil {
			return err
		}
		if s.opts.Adjust != nil {
			s.opts.Adjust(i, n)
		}
		s.Nodes = append(s.Nodes, n)
	}
	if s.opts.Hybrid {
		return s.startHybrid()
	}
	if s.opts.Postgres {
		return s.startOnPostgres()
	}
	config, token, err := s.render(s.opts.Config)
	if err != nil {
		return err
	}
	if err := s.remember(config, token); err != nil {
		return err
	}
	return s.eachNode((*Node).Start)
}

// Reset makes the stack forget every count, so that the next [Stack.Load] starts from nothing.
func (s *Stack) Reset() error {
	if s.Gateway == Compose {
		s.salt = newSalt()
		return nil
	}
	var servers []*Server
	for _, n := range s.Nodes {
		servers = append(servers, n.servers...)
	}
	for _, server := range servers {
		server.Kill()
	}
	if s.Redis != nil {
		if err := s.Redis.Restart(); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for _, server := range servers {
		group.Go(server.Restart)
	}
	return group.Wait()
}

// Close ends every process and removes every file. On Compose it restores the configuration.
func (s *Stack) Close() error {
	var err error
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		err = errors.Join(err, s.cleanups[i]())
	}
	s.cleanups = nil
	return err
}

func (s *Stack) eachNode(do func(*Node) error) error {
	var group errgroup.Group
	for _, n := range s.Nodes {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

func freeAddr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(redistest.FreePort())) }
