package redisconn_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// These tests mostly wait for servers, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// echo writes, as real scripts do, and returns its argument.
var echo = redisconn.NewScript("echo", `
for _, key in ipairs(KEYS) do redis.call('HSET', key, 'last', ARGV[1]) end
return ARGV[1]`)

// patient is a timeout that a busy machine does not reach by itself.
const patient = 20 * time.Second

// A client records what its observer is told.
type client struct {
	*redisconn.Client
	t *testing.T

	mu                sync.Mutex
	calls, roundTrips int
	changes           []string // each "server cause", or "server up"
	afterRoundTrip    func()   // if set, it runs once, before the callers of the next pipeline get their outcomes
}

func connect(t *testing.T, opts redisconn.Options, timeout time.Duration) *client {
	opts.ConnectTimeout = timeout
	opts.SendTimeout = timeout
	opts.ReadTimeout = cmp.Or(opts.ReadTimeout, timeout)
	c := &client{t: t}
	c.Client = redisconn.New(opts, c)
	t.Cleanup(func() { c.Close() })
	return c
}

func (c *client) record(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *client) Called(_ string, n int)          { c.record(func() { c.calls += n }) }
func (c *client) Failed(string, *redisconn.Error) {}

func (c *client) RoundTrip(time.Duration) {
	var after func()
	c.record(func() {
		c.roundTrips++
		after = c.afterRoundTrip
		c.afterRoundTrip = nil
	})
	if after != nil {
		after()
	}
}

func (c *client) Changed(server string, err *redisconn.Error) {
	state := redisconn.Cause("up")
	if err != nil {
		state = err.Cause
	}
	c.record(func() { c.changes = append(c.changes, fmt.Sprint(server, " ", state)) })
}

func (c *client) changesSoFar() (changes []string) {
	c.record(func() { changes = slices.Clone(c.changes) })
	return changes
}

func (c *client) expectChanges(want ...string) {
	c.t.Helper()
	eventually(c.t, "the observer is told", func() bool { return len(c.changesSoFar()) >= len(want) })
	if got := c.changesSoFar(); !slices.Equal(got, want) {
		c.t.Fatalf("changes %q, want %q", got, want)
	}
}

func (c *client) call(keys ...string) *redisconn.Call {
	call := &redisconn.Call{Script: echo, Keys: keys, Args: []string{keys[0]}}
	c.Do(c.t.Context(), call)
	return call
}

func (c *client) expectOK(keys ...string) {
	c.t.Helper()
	if call := c.call(keys...); call.Err != nil || call.Reply != keys[0] {
		c.t.Fatalf("%s: reply %q, error %v; changes %q", keys, call.Reply, call.Err, c.changesSoFar())
	}
}

func (c *client) expectFailure(key string, want redisconn.Cause) *redisconn.Call {
	c.t.Helper()
	call := c.call(key)
	if err, ok := errors.AsType[*redisconn.Error](call.Err); !ok || err.Cause != want {
		c.t.Fatalf("%s: error %v, want the cause %s", key, call.Err, want)
	}
	return call
}

func (c *client) awaitOK(key string) {
	c.t.Helper()
	eventually(c.t, key+" can be used", func() bool { return c.call(key).Err == nil })
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shardKeys are held by the first, second and third primary of a new Cluster.
var shardKeys = []string{"{b}", "{c}", "{a}"}

func clusterOptions(c *redistest.Cluster) redisconn.Options {
	return redisconn.Options{ClusterAddrs: redistest.Addrs(c.Primaries)}
}
