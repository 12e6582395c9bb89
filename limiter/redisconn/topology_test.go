package redisconn_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

var partialCoverage = redistest.Options{Config: []string{"cluster-require-full-coverage no"}}

func TestADeadShardIsOneOutageAndSparesTheOthers(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, partialCoverage, false)
	dead := cluster.Primaries[1]
	warm, cold := connect(t, clusterOptions(cluster), patient), connect(t, clusterOptions(cluster), patient)
	warm.expectOK(shardKeys[1])
	dead.Kill()

	check := func() {
		for _, c := range []*client{warm, cold} {
			c.expectFailure(shardKeys[1], redisconn.CauseConnection)
			c.expectOK(shardKeys[0])
			c.expectOK(shardKeys[2])
			c.expectChanges(dead.Addr() + " connection")
		}
	}
	check()
	eventually(t, "the Cluster agrees that the shard has failed", func() bool {
		return strings.Contains(cluster.Primaries[0].Client().ClusterNodes(t.Context()).Val(), "master,fail ")
	})
	for range 5 { // each reads the layout again, in which the shard is now marked as failed
		warm.Redis().(*redis.ClusterClient).ReloadState(t.Context())
		time.Sleep(50 * time.Millisecond)
		check()
	}

	must(t, dead.Restart())
	warm.awaitOK(shardKeys[1])
}

func TestAStalledSeedDelaysNoOtherShard(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, partialCoverage, false)
	must(t, cluster.Primaries[1].Stall())
	for range 10 { // seeds are tried in random order
		connect(t, clusterOptions(cluster), patient).expectOK(shardKeys[0])
	}
}

func TestAClusterIsFollowedAfterItsOnlySeedHasDied(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, true)
	c := connect(t, redisconn.Options{ClusterAddrs: []string{cluster.Primaries[0].Addr()}}, patient)
	c.expectOK(shardKeys[0])
	cluster.Primaries[0].Kill()
	c.awaitOK(shardKeys[0])
}

func TestAClusterThatCannotBeMappedIsNamedWithTheCause(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{Password: "right"}, false)
	opts := clusterOptions(cluster)
	opts.Password = "new"
	c := connect(t, opts, patient)
	c.expectFailure("{k}", redisconn.CauseAuth)
	for _, s := range cluster.Primaries {
		must(t, s.Client().Do(t.Context(), "ACL", "SETUSER", "default", ">new").Err())
	}
	c.awaitOK("{k}")
	c.expectChanges(opts.String()+" auth", opts.String()+" up")
}

func TestACallWaitsBrieflyForItsKeysToBeTogetherAgain(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	c := connect(t, clusterOptions(cluster), patient)
	keys := []string{shardKeys[0] + "1", shardKeys[0] + "2"}
	c.expectOK(keys...)

	source := cluster.Primaries[0].Client()
	slot := cluster.Slot(t, keys[0])
	split := make(chan error, 1)
	moved := make(chan struct{})
	cluster.Move(t, slot, 0, 1, func() {
		if source.ClusterCountKeysInSlot(t.Context(), slot).Val() != 1 {
			c.expectOK(keys...)
			return
		}
		if err := c.call(keys...).Err; err == nil || !strings.HasPrefix(err.Error(), "resharding") {
			t.Errorf("while the move is stuck: %v, want a failure", err)
		}
		// The next call's first try fails too, and its second comes after the move.
		tried := make(chan struct{})
		c.record(func() { c.afterRoundTrip = func() { close(tried); <-moved } })
		go func() { split <- c.call(keys...).Err }()
		<-tried
	})
	close(moved)
	must(t, <-split)
	c.expectOK(keys...)
	c.expectChanges()
}

// A machine that vanishes often takes a Sentinel along with the primary.
func TestASentinelThatStallsIsGivenUp(t *testing.T) {
	t.Parallel()
	primary := redistest.New(t, redistest.Options{})
	sentinels := []*redistest.Server{
		redistest.NewSentinel(t, primary.Port, redistest.Options{}),
		redistest.NewSentinel(t, primary.Port, redistest.Options{}),
	}
	sentinels[1].Kill() // so that the first is the one in use
	c := connect(
		t,
		redisconn.Options{SentinelAddrs: redistest.Addrs(sentinels), SentinelMaster: redistest.SentinelMaster},
		500*time.Millisecond,
	)
	c.awaitOK("{k}")

	must(t, sentinels[1].Restart())
	must(t, sentinels[0].Stall())
	must(t, primary.Restart()) // the next connection needs a Sentinel
	c.awaitOK("{k}")
}

func TestADepartedPrimaryLosesItsQueue(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	c := connect(t, clusterOptions(cluster), patient)
	c.expectOK(shardKeys[0]) // this learns the layout
	for _, key := range shardKeys {
		c.expectOK(key)
	}
	var want []string
	for _, proxy := range cluster.Proxy(t) { // each primary now has another address
		want = append(want, proxy.Addr())
	}
	slices.Sort(want)
	eventually(t, "only the new addresses have queues", func() bool {
		c.Redis().(*redis.ClusterClient).ReloadState(t.Context())
		c.expectOK(shardKeys[0])
		return slices.Equal(c.Queues(), want)
	})
	c.expectChanges()
}

func TestNoRedirectionIsFollowedIfNoneIsAllowed(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	opts := clusterOptions(cluster)
	follows := connect(t, opts, patient)
	opts.MaxRedirects = -1
	stays := connect(t, opts, patient)

	step := 0
	cluster.Move(t, cluster.Slot(t, shardKeys[0]), 0, 1, func() {
		step++
		if step == 3 { // the source now answers ASK for a key that it lacks
			stays.expectFailure(shardKeys[0], redisconn.CauseResharding)
			follows.expectOK(shardKeys[0])
		}
	})
}
