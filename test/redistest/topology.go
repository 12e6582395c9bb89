package redistest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Addrs returns the addresses of servers.
func Addrs(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr()
	}
	return addrs
}

// SentinelMaster is the name under which a SentinelGroup knows its primary.
const SentinelMaster = "limits"

// A SentinelGroup is a primary, its replica and three Sentinels with a quorum of two.
type SentinelGroup struct {
	Primary, Replica *Server // as they started
	Sentinels        []*Server
}

// NewSentinelGroup starts a group that is ready to fail over, and ends with the test.
func NewSentinelGroup(t testing.TB, data, sentinel Options) *SentinelGroup {
	t.Helper()
	g := &SentinelGroup{Primary: New(t, data)}
	g.Replica = New(t, data.with(fmt.Sprint("replicaof 127.0.0.1 ", g.Primary.Port)))
	awaitReplication(t, g.Replica)

	if data.Password != "" {
		sentinel = sentinel.with("sentinel auth-pass " + SentinelMaster + " " + strconv.Quote(data.Password))
	}
	for range 3 {
		g.Sentinels = append(g.Sentinels, NewSentinel(t, g.Primary.Port, sentinel))
	}
	for _, s := range g.Sentinels {
		must(t, await("the Sentinels to meet", func() bool {
			return strings.Contains(s.client.Info(t.Context(), "sentinel").Val(), "slaves=1,sentinels=3")
		}))
	}
	return g
}

// NewSentinel starts one Sentinel of the primary at port. Alone, it never fails over.
func NewSentinel(t testing.TB, port int, opts Options) *Server {
	t.Helper()
	opts.sentinel = true
	opts.Config = append([]string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 2", SentinelMaster, port),
		"sentinel down-after-milliseconds " + SentinelMaster + " 1000",
		"sentinel failover-timeout " + SentinelMaster + " 2000",
	}, opts.Config...)
	return New(t, opts)
}

// A Cluster is three primaries, which hold a third of the slots each in order, and their replicas.
type Cluster struct {
	Primaries, Replicas []*Server // as they started; Replicas[i] follows Primaries[i]
}

const shards, slots = 3, 16384

// NewCluster starts a Cluster that ends with the test. With replicas it is ready to fail over.
func NewCluster(t testing.TB, opts Options, replicas bool) *Cluster {
	t.Helper()
	ctx := t.Context()
	var all []*Server
	var busPorts []int
	join := func() *Server {
		bus := FreePort()
		s := New(t, opts.with("cluster-enabled yes", fmt.Sprint("cluster-port ", bus),
			"cluster-node-timeout 1500", "cluster-replica-validity-factor 0", "cluster-allow-replica-migration no"))
		must(t, s.client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", len(all)+1).Err())
		for i, peer := range all {
			must(t, s.client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", peer.Port, busPorts[i]).Err())
		}
		all = append(all, s)
		busPorts = append(busPorts, bus)
		return s
	}

	c := &Cluster{}
	for i := range shards {
		primary := join()
		must(t, primary.client.ClusterAddSlotsRange(ctx, i*slots/shards, (i+1)*slots/shards-1).Err())
		c.Primaries = append(c.Primaries, primary)
		if replicas {
			replica, id := join(), primary.client.ClusterMyID(ctx).Val()
			must(t, await("a replica to meet its primary", func() bool {
				return replica.client.ClusterReplicate(ctx, id).Err() == nil
			}))
			c.Replicas = append(c.Replicas, replica)
		}
	}
	for _, s := range all {
		must(t, await("the Cluster to form", func() bool {
			return strings.Contains(s.client.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
				strings.Count(s.client.ClusterNodes(ctx).Val(), "slave") == len(c.Replicas)
		}))
	}
	for _, s := range c.Replicas {
		awaitReplication(t, s)
	}
	return c
}

// NewShardedEndpoint starts a server that, like a managed service with one address for all its
// shards, takes any key but refuses a script whose keys are in several slots.
func NewShardedEndpoint(t testing.TB) *Server {
	t.Helper()
	s := New(t, Options{Config: []string{"cluster-enabled yes", fmt.Sprint("cluster-port ", FreePort())}})
	must(t, s.client.ClusterAddSlotsRange(t.Context(), 0, slots-1).Err())
	must(t, await("the server to take keys", func() bool {
		return strings.Contains(s.client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	}))
	return s
}

// Shard returns the index of the primary that held key when the Cluster started.
func (c *Cluster) Shard(t testing.TB, key string) int {
	t.Helper()
	slot := c.Slot(t, key)
	return ((slot+1)*shards - 1) / slots
}

// Slot returns key's slot. The first primary must be running.
func (c *Cluster) Slot(t testing.TB, key string) int {
	t.Helper()
	slot, err := c.Primaries[0].client.ClusterKeySlot(t.Context(), key).Result()
	must(t, err)
	return int(slot)
}

// Move moves a slot between two primaries as redis-cli does, but one key at a time. It calls
// meanwhile before each step, so that a test can hold the Cluster in every state on the way.
func (c *Cluster) Move(t testing.TB, slot, from, to int, meanwhile func()) {
	t.Helper()
	ctx := t.Context()
	source := c.Primaries[from]
	target := c.Primaries[to]
	sourceID, targetID := source.client.ClusterMyID(ctx).Val(), target.client.ClusterMyID(ctx).Val()
	step := func(s *Server, command ...any) {
		t.Helper()
		meanwhile()
		must(t, s.client.Do(ctx, command...).Err())
	}
	step(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID)
	step(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID)
	for _, key := range source.client.ClusterGetKeysInSlot(ctx, slot, 1<<20).Val() {
		migrate := []any{"MIGRATE", "127.0.0.1", target.Port, key, 0, startTimeout.Milliseconds()}
		if password := target.opts.Password; password != "" {
			migrate = append(migrate, "AUTH", password)
		}
		step(source, migrate...)
	}
	step(target, "CLUSTER", "SETSLOT", slot, "NODE", targetID)
	step(source, "CLUSTER", "SETSLOT", slot, "NODE", targetID)
}

// Proxy puts a proxy before each primary, and makes the Cluster send its clients there.
func (c *Cluster) Proxy(t testing.TB) []*Proxy {
	t.Helper()
	var proxies []*Proxy
	for _, s := range c.Primaries {
		p := NewProxy(t, s)
		must(t, s.client.ConfigSet(t.Context(), "cluster-announce-port", strconv.Itoa(p.Port)).Err())
		for _, peer := range c.Primaries {
			must(t, await("the Cluster to learn of a proxy", func() bool {
				return strings.Contains(peer.client.ClusterNodes(t.Context()).Val(), p.Addr())
			}))
		}
		proxies = append(proxies, p)
	}
	return proxies
}

func (o Options) with(lines ...string) Options {
	o.Config = slices.Concat(o.Config, lines)
	return o
}

func awaitReplication(t testing.TB, replica *Server) {
	t.Helper()
	must(t, await("replication to start", func() bool {
		return strings.Contains(replica.client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
