package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// Kong/kong#11846
func TestAClusterNodeGivenAsHostIsExplained(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	for _, database := range []int{0, 3} {
		t.Run(fmt.Sprint("database ", database), func(t *testing.T) {
			d := single(cluster.Primaries[0].Addr())
			d.Database = database
			gw := gatewaytest.Load(t, api("a", daily(3)+d.fields())).On(0)
			gw.ExpectAdmitted(3, "/a", clientOn(t, cluster, 1).header())
			if !strings.Contains(gw.KongLog(), "cluster_nodes") {
				t.Error("Kong's log does not name cluster_nodes")
			}
		})
	}
}

func TestDatabasesCountApartOnACluster(t *testing.T) {
	t.Parallel()
	zero := clustered(redistest.NewCluster(t, redistest.Options{}, false)).patient()
	three := zero
	three.Database = 3
	gw := gatewaytest.Load(t, api("a", daily(4)+zero.fields()))
	gw.Get("/a").Expect(200)
	gw.Load(api("a", daily(4)+three.fields()))
	gw.ExpectAdmitted(4, "/a")
	gw.Load(api("a", daily(4)+zero.fields()))
	gw.ExpectAdmitted(3, "/a")
}

func TestALostShardDegradesOnlyItsOwnKeys(t *testing.T) {
	inEachDeath(t, func(t *testing.T, end func(*redistest.Server)) {
		cluster := redistest.NewCluster(t, partialCoverage, false)
		d := clustered(cluster)
		gw := gatewaytest.Load(t,
			api("lost", daily(plenty)+d.fields(), "spared", daily(plenty)+d.fields(), "small", daily(5)+d.fields()))
		lost := startTraffic(t, gw, "lost", clientOn(t, cluster, 1), clientOn(t, cluster, 1))
		spared := startTraffic(t, gw, "spared", clientOn(t, cluster, 0), clientOn(t, cluster, 2))

		end(cluster.Primaries[1])
		gw.Eventually("the Cluster has declared the shard failed, and the nodes have noticed", func() bool {
			return gw.Metric("rate_limiting_degraded") == 2 &&
				strings.Contains(cluster.Primaries[0].Client().ClusterNodes(t.Context()).Val(), "master,fail ")
		})
		spared.await(scaled(50, 500))
		gw.ExpectAdmitted(5, "/small", clientOn(t, cluster, 2).header())
		gw.On(0).ExpectAdmitted(5, "/small", clientOn(t, cluster, 1).header())
		lost.expectAllPassed()

		ledger := d.ledger(t)
		for c, sent := range spared.expectAllPassed() {
			if got := used(t, ledger, "spared", c); got != sent {
				t.Errorf("Redis holds %d for %s, which made %d requests", got, c, sent)
			}
		}
		if n := decisions(gw, "spared", "fallback"); n > 0 {
			t.Errorf("%d requests for the other shards were decided without Redis", n)
		}
		log := gw.KongLog()
		if strings.Count(log, "Redis is unavailable") != 2 || !strings.Contains(log, cluster.Primaries[1].Addr()) {
			t.Errorf("want one line on each node that names the shard, got %q", stateChanges(gw))
		}
	})
}

func TestReshardingUnderLoadKeepsExactCounts(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	d := clustered(cluster).patient()
	// A log has two Redis keys, which a move parts for a while.
	routes := map[string]string{
		"exact":  daily(plenty),
		"credit": daily(plenty) + batched,
		"log":    daily(10_000) + ", window_type: sliding_log",
	}
	config := []string{"small", daily(5) + d.fields()}
	for route, fields := range routes {
		config = append(config, route, fields+d.fields())
	}
	gw := gatewaytest.Load(t, api(config...))
	warmUp(gw, "credit", batched)
	c, loads := clientOn(t, cluster, 0), map[string]*traffic{}
	for route := range routes {
		loads[route] = startTraffic(t, gw, route, c)
	}
	gw.ExpectAdmitted(5, "/small", c.header())

	for move := range scaled(3, 12) {
		cluster.Move(t, cluster.Slot(t, c.hashTag()), move%3, (move+1)%3, func() {
			loads["exact"].await(2)
			gw.Get("/small", c.header()).Expect(429)
		})
	}
	admitted := map[string]map[client]int{}
	for route, load := range loads {
		admitted[route] = load.expectAllPassed()
	}
	for route := range routes {
		d.expectCounts(t, gw, route, admitted[route])
	}
	if changes, n := stateChanges(gw), decisions(gw, "exact", "fallback"); changes != "" || n > 0 {
		t.Errorf("resharding was taken for an outage: %d requests fell back, and Kong's log says %q", n, changes)
	}
}

// withTeamRule adds a second limit, by the header Team.
func withTeamRule(limit int) string {
	return fmt.Sprintf(
		", rules: [{name: team, identifier: header, header_name: Team, limit: [%d], window_size: [86400]}]",
		limit,
	)
}

// teamOn returns the header of a new team whose counter one shard holds.
func teamOn(t *testing.T, cluster *redistest.Cluster, shard int) string {
	for {
		if name := string(newClient()); cluster.Shard(t, "{header.team:"+limiter.Digest(name)+"}") == shard {
			return "Team: " + name
		}
	}
}

func TestARefusalInAnotherSlotIsRefunded(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	d := clustered(cluster).patient()
	gw := gatewaytest.Load(t, api("a", daily(50)+withTeamRule(20)+d.fields()))
	c := clientOn(t, cluster, 0)

	crowd := harness.Request{Path: "/a", Headers: []string{c.header(), teamOn(t, cluster, 1)}}
	expectTally(t, gw.Flood(100, 20, crowd), harness.Tally{200: 20, 429: 80})
	d.expectCounts(t, gw, "a", map[client]int{c: 20})
	gw.ExpectAdmitted(20, "/a", c.header(), teamOn(t, cluster, 2))

	last := teamOn(t, cluster, 2)
	gw.ExpectAdmitted(10, "/a", c.header(), last)
	gw.ExpectAdmitted(10, "/a", newClient().header(), last) // the first limit's refusal cost the team nothing
}

func TestRulesAcrossSlotsHoldWithOneShardLost(t *testing.T) {
	inEachDeath(t, func(t *testing.T, end func(*redistest.Server)) {
		cluster := redistest.NewCluster(t, partialCoverage, false)
		d := clustered(cluster)
		gw := gatewaytest.Load(t, api("a", daily(10)+withTeamRule(4)+d.fields()))
		gw.Send(2, "/a", newClient().header(), teamOn(t, cluster, 0))
		end(cluster.Primaries[1])
		expectUsed := func(c client, want int) {
			t.Helper()
			ledger, got := d.ledger(t), 0
			deadline := time.Now().Add(10 * time.Second)
			for ; got != want && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
				got = used(t, ledger, "a", c)
			}
			if got != want {
				t.Fatalf("Redis holds %d for %s, want %d", got, c, want)
			}
		}

		// The rule's shard is lost: the node holds that limit, and the other shard still gets its counts.
		c, team := clientOn(t, cluster, 0), teamOn(t, cluster, 1)
		gw.On(0).ExpectAdmitted(4, "/a", c.header(), team)
		gw.On(0).Send(5, "/a", c.header(), team)
		expectUsed(c, 4)
		gw.On(1).ExpectAdmitted(4, "/a", c.header(), teamOn(t, cluster, 2))
		gw.On(0).ExpectAdmitted(2, "/a", c.header(), teamOn(t, cluster, 1))

		// The main limit's shard is lost: the rule's count in Redis still refuses.
		team = teamOn(t, cluster, 2)
		gw.On(1).ExpectAdmitted(4, "/a", clientOn(t, cluster, 0).header(), team)
		gw.On(0).Get("/a", clientOn(t, cluster, 1).header(), team).Expect(429)
	})
}
