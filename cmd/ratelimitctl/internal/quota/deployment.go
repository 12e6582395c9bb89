// Package quota reads and changes what clients have used. Its calls print nothing, so that the commands
// and the HTTP API can share them.
//
// A call about one client first finds the client's counters. Given Kong's config, the plugin's own planner
// names them. Without it, a search of Redis does.
//
// A call fails with an [InputError], a [NotFoundError], a [ConflictError] or an [UnavailableError].
package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/activity"
)

// ProbeNamespace holds the keys that doctor writes. They are no client's.
const ProbeNamespace = "ratelimitctl-doctor"

// A Server is a Redis, and the instances that are known to count in it.
type Server struct {
	redisconn.Options
	Instances []*gateway.Instance
}

// Options say where a deployment's parts are.
type Options struct {
	// Gateway reads Kong's config. It returns nil if nothing says what that is.
	Gateway func(context.Context) (*gateway.Gateway, error)

	// Servers returns each Redis that holds the counters of a gateway, which may be nil.
	Servers func(*gateway.Gateway) ([]Server, error)

	// RedisIsNamed says that Servers knows Redis without a gateway.
	RedisIsNamed bool

	KeyPrefix string
}

// A Deployment is a Kong and its Redis servers. It connects when it is first used, and is safe for
// concurrent use.
type Deployment struct {
	opts Options

	lifetime context.Context
	end      context.CancelFunc

	mu     sync.Mutex
	latest *reading

	clients map[redisName]*redisconn.Client // only the running reading uses it
}

// A redisName tells one set of counters from another.
type redisName struct {
	address  string
	database int
}

// A Connection is an open Redis.
type Connection struct {
	Server
	Client *redisconn.Client
	Prefix string
	Board  *activity.Board

	store *redisstore.Backend
}

func (c *Connection) failed(err error) error { return unavailable("Redis", c.String(), err) }

// A view is the deployment at one time. It does not change.
type view struct {
	kong        *gateway.Gateway // noGateway if the config is not known
	hasConfig   bool
	connections []*Connection
	countsIn    map[*gateway.Instance]*Connection // lacks the instances that count in memory
	placeNames  func() placeNames
}

// noGateway stands for a Kong of which nothing is known.
var noGateway = &gateway.Gateway{Directory: &gateway.Catalog{}}

// New returns a deployment. The caller closes it.
func New(opts Options) *Deployment {
	lifetime, end := context.WithCancel(context.Background())
	return &Deployment{opts: opts, lifetime: lifetime, end: end, clients: map[redisName]*redisconn.Client{}}
}

// Close closes the connections to Redis.
func (d *Deployment) Close() {
	d.end()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest != nil {
		<-d.latest.done
	}
	for _, client := range d.clients {
		client.Close()
	}
}

// Connections returns each Redis of the deployment. They stay open until [Deployment.Close].
func (d *Deployment) Connections(ctx context.Context) ([]Connection, error) {
	v, err := d.lastKnown(ctx)
	if err != nil {
		return nil, err
	}
	connections := make([]Connection, len(v.connections))
	for i, c := range v.connections {
		connections[i] = *c
	}
	return connections, nil
}

func (d *Deployment) viewOf(ctx context.Context, kong *gateway.Gateway) (*view, error) {
	servers, err := d.opts.Servers(kong)
	if err != nil {
		return nil, unavailable("Redis", "", err)
	}
	v := &view{kong: kong, hasConfig: kong != nil, countsIn: map[*gateway.Instance]*Connection{}}
	if kong == nil {
		v.kong = noGateway
	}
	v.placeNames = sync.OnceValue(func() placeNames { return namePlaces(v.kong.Places) })
	for _, server := range servers {
		c, err := d.connect(ctx, server)
		if err != nil {
			return nil, err
		}
		v.connections = append(v.connections, c)
		for _, in := range server.Instances {
			v.countsIn[in] = c
		}
	}
	return v, nil
}

func (d *Deployment) connect(ctx context.Context, server Server) (*Connection, error) {
	name := redisName{address: server.String(), database: server.Database}
	c := &Connection{Server: server, Client: d.clients[name], Prefix: d.opts.KeyPrefix}
	if c.Client == nil {
		client, err := Open(ctx, server.Options)
		if err != nil {
			return nil, c.failed(err)
		}
		c.Client = client
		d.clients[name] = client
	}
	c.store = redisstore.New(c.Client, redisstore.Options{Prefix: c.Prefix})
	c.Board = activity.NewBoard(c.Client, c.Prefix)
	return c, nil
}

var errClusterNode = errors.New("it is one node of a Cluster: pass --cluster, or list it under redis.cluster_nodes")

// Open connects to a Redis, and makes sure that it answers and holds all the keys. The caller closes it.
func Open(ctx context.Context, opts redisconn.Options) (*redisconn.Client, error) {
	client := redisconn.New(opts, nil)
	err := client.Redis().Ping(ctx).Err()
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("%w\nFor advice, run 'ratelimitctl doctor --only redis' with the same Redis", err)
	}
	if !opts.Sharded() && client.Redis().InfoMap(ctx, "cluster").Item("Cluster", "cluster_enabled") == "1" {
		client.Close()
		return nil, errClusterNode // it would answer a search with its own share of the keys, and no error
	}
	return client, nil
}

// A Query says whose counters a call is about.
type Query struct {
	Client    Client        // Usage, Top and Bans can do without
	Namespace string        // empty for all
	Rules     []string      // none for all; "" is the main limit
	Window    time.Duration // 0 for all

	Actor string // who asks, for the event that a change leaves

	// Progress, if set, is told during a scan how many of one server's keys have been read.
	Progress func(seen, total int64)
}

func (q *Query) covers(namespace, rule string) bool {
	inNamespace := q.Namespace == "" || namespace == q.Namespace
	return inNamespace && namespace != ProbeNamespace && (len(q.Rules) == 0 || slices.Contains(q.Rules, rule))
}

func (q *Query) coversWindow(size time.Duration) bool { return q.Window == 0 || size == q.Window }
