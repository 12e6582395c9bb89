package redisconn

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// askNextAfter is how long a Cluster node has to describe the layout before another is asked too.
const askNextAfter = 50 * time.Millisecond

// A layout finds out which Cluster node holds which slots. go-redis would ask one node after the
// other, so that a stalled one holds up the keys of all, and would not say whose a slot is once its
// primary has been declared failed.
type layout struct {
	opts  *redis.UniversalOptions
	known []string // the nodes in the last answer; go-redis runs one load at a time
	found func(primaries []string)
}

// newClusterClient returns a client that tells found of the primaries whenever it reads the layout.
func newClusterClient(u *redis.UniversalOptions, found func(primaries []string)) *redis.ClusterClient {
	opts := u.Cluster()
	opts.ClusterSlots = (&layout{opts: u, found: found}).load
	opts.NewClient = func(node *redis.Options) *redis.Client {
		node.Addr = cmp.Or(node.NodeAddress, node.Addr) // go-redis has dropped a loopback host from Addr
		return redis.NewClient(node)
	}
	return redis.NewClusterClient(opts)
}

// load returns the first answer from the nodes that are known or configured.
func (l *layout) load(ctx context.Context) ([]redis.ClusterSlot, error) {
	addrs := slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.known, l.opts.Addrs))))
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })

	type answer struct {
		slots []redis.ClusterSlot
		err   error
	}
	answers := make(chan answer, len(addrs))
	var err error
	for asked, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if asked < len(addrs) {
			go func(addr string) {
				slots, err := l.ask(ctx, addr)
				answers <- answer{slots, err}
			}(addrs[asked])
			asked++
			next = time.After(askNextAfter)
		}
		select {
		case <-next:
		case a := <-answers:
			if a.err == nil {
				l.remember(a.slots)
				return a.slots, nil
			}
			// A node's refusal, such as of the password, says more than another's absence.
			failed++
			if err == nil || classify(a.err, true).Cause != CauseConnection {
				err = a.err
			}
		}
	}
	return nil, err
}

func (l *layout) ask(ctx context.Context, addr string) ([]redis.ClusterSlot, error) {
	opts := l.opts.Simple()
	opts.Addr = addr
	node := redis.NewClient(opts)
	defer node.Close()
	slots, err := node.ClusterSlots(ctx).Result() //nolint:staticcheck // its successor needs Redis 7
	if err == nil && len(slots) == 0 {
		return nil, errNoSlots
	}

	// A node that is alone, or is told to hide addresses, leaves the host to the one who asks.
	asked, _, _ := net.SplitHostPort(addr)
	for _, slot := range slots {
		for i, n := range slot.Nodes {
			host, port, _ := net.SplitHostPort(n.Addr)
			slot.Nodes[i].Addr = net.JoinHostPort(cmp.Or(host, asked), port)
		}
	}
	return slots, err
}

func (l *layout) remember(slots []redis.ClusterSlot) {
	var primaries []string
	l.known = l.known[:0]
	for _, slot := range slots {
		for i, n := range slot.Nodes {
			l.known = append(l.known, n.Addr)
			if i == 0 {
				primaries = append(primaries, n.Addr)
			}
		}
	}
	l.found(primaries)
}

// noWait has ended, so a lookup under it uses the layout that is there and never loads one.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// route returns the queue of the server that holds key.
func (c *Client) route(key string) *queue {
	if c.cluster == nil {
		return c.main
	}
	primary, err := c.cluster.MasterForKey(noWait, key)
	if err != nil {
		return c.main
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return cmp.Or(c.shards[primary.Options().Addr], c.main)
}

// setPrimaries gives each of a Cluster's primaries a queue, and closes the queues of other servers.
func (c *Client) setPrimaries(addrs []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shards := map[string]*queue{}
	for _, addr := range addrs {
		if shards[addr] == nil && c.ctx.Err() == nil {
			shards[addr] = cmp.Or(c.shards[addr], c.newQueue(addr))
		}
	}
	for addr, q := range c.shards {
		if shards[addr] == nil {
			q.close()
		}
	}
	c.shards = shards
}
