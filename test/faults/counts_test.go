package faults

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestAFloodOnOneRouteLeavesAnotherItsOwnCounters(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Start(t, harness.Options{
		TrustedIPs: "127.0.0.1", ServerFlags: []string{"-max-keys", "40"},
		Config: api("flood", daily(1)+local, "other", daily(1)+local),
	})
	flood := func() {
		for range 45 {
			gw.Get("/flood", newClient().header())
		}
	}
	flood()
	var others []client
	for range 10 {
		c := newClient()
		others = append(others, c)
		gw.Get("/other", c.header()).Expect(200)
	}
	flood()
	for _, c := range others {
		gw.Get("/other", c.header()).Expect(429)
	}
	gw.Eventually("the full table is logged", func() bool {
		return strings.Contains(gw.ServerLog(), "memory for keys is full")
	})
}

func TestKeysWhoseWindowsEndedInAnOutageMakeRoom(t *testing.T) {
	t.Parallel()
	const maxKeys = 40
	gw := gatewaytest.Start(t, harness.Options{
		Redis: true, TrustedIPs: "127.0.0.1", ServerFlags: []string{"-max-keys", strconv.Itoa(maxKeys)},
		Config: api("flood", "limit: [5], window_size: [1], window_type: fixed, identifier: ip", "other", daily(1)),
	})
	gw.Redis.Kill()
	for range maxKeys + 5 {
		gw.Get("/flood", newClient().header()).Expect(200)
	}
	time.Sleep(time.Second)
	for range maxKeys * 3 / 4 {
		gw.ExpectAdmitted(1, "/other", newClient().header())
	}
}

func TestSIGTERMDeliversEveryPendingHit(t *testing.T) {
	t.Parallel()
	const byHeader = "limit: [1000], window_size: [86400], identifier: header, header_name: Client, sync_rate: 600" +
		patientRedis
	clients := scaled(1_000, 100_000)
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Config: api("a", byHeader)})
	server := gw.Nodes[0].Limiter
	sent := 0
	pendingAfter := func(requests int) int {
		gw.Must(sendValues(server.Socket, "namespace: a, "+byHeader, 0, requests, strconv.Itoa))
		sent += requests
		return int(gw.Metric("rate_limiting_unsynced_hits"))
	}
	gw.Eventually("the node has credit", func() bool { return pendingAfter(1) > 0 })
	pendingAfter(clients) // each client's first request asks Redis
	if pending := pendingAfter(clients); pending < clients {
		t.Fatalf("only %d hits are pending", pending)
	}
	gw.Must(server.Stop())

	counted := 0
	gw.Must(single(gw.RedisAddr).ledger(t).Scan(t.Context(), redisstore.ScanOptions{}, func(u *redisstore.Usage) error {
		counted += int(u.Windows[0].Current.Used)
		return nil
	}))
	if counted != sent {
		t.Errorf("Redis holds %d of %d hits", counted, sent)
	}
}

func TestCountsThatRedisLosesAreLoggedAndExported(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Start(t, harness.Options{Redis: true, Config: api("a", daily(10)+mode+patientRedis)})
		gw.Send(7, "/a")
		awaitSync(gw)
		gw.Must(gw.Redis.Client().FlushAll(t.Context()).Err())
		gw.Get("/a").Expect(200)
		gw.Eventually("the loss is logged", func() bool {
			return strings.Contains(gw.ServerLog(), "Redis has lost counters")
		})
		if got := gw.Metric("rate_limiting_uncounted_hits_total", "namespace=a", "reason=redis_lost"); got != 7 {
			t.Errorf("%v hits are uncounted, want 7", got)
		}
	})
}

func TestSharingNodesAdmitAboutOneLimitInAnOutage(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("a", daily(20)+synchronous+", fallback: share"+patientRedis))
	nodes := len(gw.Nodes)
	gw.Send(nodes, "/a", newClient().header())
	heartbeats := func(node int) float64 {
		return gw.On(node).Metric("rate_limiting_redis_calls_total", "script=heartbeat")
	}
	for node := range nodes {
		joined := heartbeats(node)
		gw.Eventually("the node has counted the others", func() bool { return heartbeats(node) >= joined+3 })
	}

	gw.Redis.Kill()
	if got := gw.Send(30*nodes, "/a", newClient().header())[200]; got < 20 || got >= 20+nodes {
		t.Errorf("%d nodes admitted %d of a limit of 20", nodes, got)
	}
}

func TestARedisThatRestartsFromAnOldSnapshotGetsItsQuotasBack(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		const monthly = "limit: [1000], period: month, identifier: ip"
		gw := gatewaytest.Load(t, api("quota", monthly+mode+patientRedis, "rate", daily(1000)+mode+patientRedis))
		active, silent := newClient(), newClient()
		send := func(requests int) {
			gw.Send(requests, "/quota", active.header())
			gw.Send(requests, "/quota", silent.header())
			gw.On(0).Send(requests, "/rate", active.header())
			awaitSync(gw)
		}
		send(25)
		gw.Must(gw.Redis.Client().Save(t.Context()).Err())
		send(80)
		gw.Redis.Kill()
		gw.Must(gw.Redis.Restart())

		gw.Send(10, "/quota", active.header())
		ledger := single(gw.RedisAddr).ledger(t)
		gw.Eventually("the counts are back", func() bool {
			return used(t, ledger, "quota", silent) >= 105 && used(t, ledger, "quota", active) >= 115
		})
		single(gw.RedisAddr).expectCounts(t, gw, "quota", map[client]int{silent: 105, active: 115})
		gw.Eventually("that is logged", func() bool { return strings.Contains(gw.ServerLog(), "has put them back") })
		if got := gw.Metric("rate_limiting_restored_units_total", "namespace=quota"); got != 2*80 {
			t.Errorf("%v hits were put back, want 160", got)
		}

		gw.On(0).Get("/rate", active.header()).Expect(200)
		awaitSync(gw)
		if got := gw.Metric("rate_limiting_uncounted_hits_total", "reason=redis_lost"); got != 80 {
			t.Errorf("%v hits are uncounted, want the 80 of the window that is no calendar period", got)
		}
	})
}

// expectOperatorWorks grants, revokes, bans and resets in a deployment, by Redis's own clock.
func (d deployment) expectOperatorWorks(t *testing.T) {
	t.Helper()
	ledger, ctx := d.ledger(t), t.Context()
	for i := range 8 {
		check := limiter.Check{
			Key:     limiter.Key{Namespace: "operator", Value: strconv.Itoa(i)},
			Windows: []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Year, Limit: 10}},
		}
		must(t, ledger.Import(ctx, []redisstore.Import{{Check: check, Total: 12}}))
		_, err := ledger.AddGrant(ctx, check, limiter.Grant{ID: "a", Units: 5, Keep: true})
		must(t, err)
		revoked, err := ledger.Revoke(ctx, check.Key, "a")
		must(t, err)
		_, err = ledger.Ban(ctx, check.Key, time.Hour)
		must(t, err)
		before, err := ledger.Reset(ctx, check.Key)
		must(t, err)
		after, err := ledger.Usage(ctx, check.Key)
		must(t, err)
		if revoked != 3 || before.Windows[0].Ban == 0 || after.Windows[0].Remaining != 10 {
			t.Errorf("%d were revoked; before the reset %+v, after it %+v", revoked, before, after)
		}
	}
}

func TestAnOperatorNeedsNoCommandThatAProxyRefuses(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
	proxy.Refuse("time", "info", "multi", "watch", "script")
	d := single(proxy.Addr())
	d.Proxied = true
	d.expectOperatorWorks(t)

	found := 0
	opts := redisstore.ScanOptions{Progress: func(_, _ int64) {}}
	count := func(*redisstore.Usage) error {
		found++
		return nil
	}
	must(t, d.ledger(t).Scan(t.Context(), opts, count))
	proxy.Refuse("scan")
	if err := d.ledger(t).Scan(t.Context(), opts, count); found != 8 || !errors.Is(err, redisstore.ErrNoScan) {
		t.Errorf("a scan found %d keys, and one without SCAN ended with %v", found, err)
	}
}
