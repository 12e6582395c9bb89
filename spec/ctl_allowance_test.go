package spec

import (
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// A shop is a gateway with one limit for its customers, and that gateway's operator.
type shop struct {
	*gatewaytest.Gateway
	op   operator
	mode string
}

// inEachShop runs a spec in both modes, on a single Redis and on a Cluster.
func inEachShop(t *testing.T, fields string, spec func(*testing.T, shop)) {
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	cluster := redistest.NewCluster(t, redistest.Options{}, false)
	onCluster := fmt.Sprintf(", redis: {timeout: 20000, cluster_nodes: [{ip: 127.0.0.1, port: %d}]}",
		cluster.Primaries[0].Port)
	inRedisModes(t, func(t *testing.T, mode string) {
		t.Run("single", func(t *testing.T) {
			gw, op := loadToOperate(t, keyedAPI(fields+mode+", namespace: shop"))
			spec(t, shop{Gateway: gw, op: op, mode: mode})
		})
		t.Run("cluster", func(t *testing.T) {
			for _, primary := range cluster.Primaries {
				primary.Client().FlushAll(t.Context())
			}
			config := keyedAPI(fields + mode + ", namespace: shop" + onCluster)
			gw := gatewaytest.Load(t, config)
			spec(t, shop{Gateway: gw, op: operateWith(t, gw, config), mode: mode})
		})
	})
}

// awaitStatus waits until each node answers a consumer with a status. It counts the requests that passed.
func (s shop) awaitStatus(key string, status int) (served int) {
	for i := range s.Nodes {
		s.Eventually(fmt.Sprint("the node answers ", status), func() bool {
			got := s.On(i).Get("/a", "apikey: "+key).Status
			if got == 200 {
				served++
			}
			return got == status
		})
	}
	return served
}

func TestAGrantWithAnIDIsMadeOnceAndCanBeRevoked(t *testing.T) {
	inEachShop(t, "limit: [3], period: month", func(_ *testing.T, s shop) {
		s.ExpectAdmitted(3, "/a", "apikey: alice")
		awaitSync(s.Gateway)
		s.op.once(0, "grant alice 10 --id order-1", "Granted 10 to consumer alice", "13 (10 granted)")
		s.op.expect(0, "grant alice 10 --id order-1", "was made before", "13 (10 granted)")
		s.op.fails("grant alice 11 --id order-1", "used for a different grant")
		s.awaitStatus("alice", 200)
		awaitSync(s.Gateway)

		s.op.once(0, "grant alice --revoke order-1", "took back 8 of 10")
		s.op.expect(0, "grant alice --revoke order-1", "was revoked before")
		s.op.expect(0, "grant alice 10 --id order-1", "was made before")
		s.op.fails("grant alice --revoke order-2", "found no grant")
		s.op.fails("grant bob --revoke order-1", "found no grant")
		s.op.expect(1, "inspect alice", "order-1", "revoked")
		s.awaitStatus("alice", 429)
	})
}

func TestAPrepaidPlanServesOnlyItsKeptGrants(t *testing.T) {
	inEachShop(t, "limit: [0], period: month", func(_ *testing.T, s shop) {
		s.Get("/a", "apikey: alice").Expect(429)
		s.op.awaitNodes()
		s.op.expect(1, "inspect alice", "until the limit is raised", "Recent refusals")
		s.op.expect(0, "top --by refusals", "alice")
		s.op.once(0, "grant alice 5 --keep --id top-up", "until it is spent")
		served := s.awaitStatus("alice", 200)
		awaitSync(s.Gateway)
		s.op.expect(0, "inspect alice", "top-up", "kept")
		s.ExpectAdmitted(5-served, "/a", "apikey: alice")
	})
}

func TestUsageShowsOverage(t *testing.T) {
	inEachShop(t, "limit: [3], period: month, overage: 4", func(t *testing.T, s shop) {
		s.Send(5, "/a", "apikey: alice")
		awaitSync(s.Gateway)
		s.op.expect(0, "inspect alice", "is within its limits", "5 (2 overage)")
		s.op.expect(0, "usage --csv", "limit,used,overage,currency\nalice,", ",3,5,2,\n")
		if top := s.op.output(0, "top"); strings.Contains(top, "refuses") || !strings.Contains(top, "166%") {
			t.Errorf("top says\n%s", top)
		}
		s.ExpectAdmitted(2, "/a", "apikey: alice")
	})
}

func TestABanByHandHoldsOnEveryNodeUntilItIsLifted(t *testing.T) {
	inEachShop(t, hourly(100000), func(t *testing.T, s shop) {
		s.Send(4, "/a", "apikey: alice")
		awaitSync(s.Gateway)
		s.op.expect(0, "bans", "Found no bans")
		s.op.fails("unban alice", "found no ban")

		s.op.once(0, "ban alice --for 1h", "Banned consumer alice until")
		s.op.once(0, "ban bob --for 7d") // who has sent nothing yet
		s.awaitStatus("alice", 429)
		s.awaitStatus("bob", 429)
		s.Get("/c", "apikey: alice").Expect(429).ExpectBetween("Retry-After", 3400, 3600)
		s.Get("/a", "apikey: pam").Expect(200)
		s.Get("/c", "apikey: bob").Expect(429).ExpectBetween("Retry-After", 7*86400-200, 7*86400)
		s.op.expect(0, "bans", "alice", "bob")
		s.op.expect(1, "inspect bob", "banned for ")

		s.op.once(0, "unban alice", "Lifted 1 ban")
		s.awaitStatus("alice", 200)
		if bans := s.op.output(0, "bans"); strings.Contains(bans, "alice") || !strings.Contains(bans, "bob") {
			t.Errorf("after one unban, bans says\n%s", bans)
		}
	})
}

func TestADryRunOfResetChangesNothing(t *testing.T) {
	inEachShop(t, "limit: [3], period: month", func(_ *testing.T, s shop) {
		s.ExpectAdmitted(3, "/a", "apikey: alice")
		awaitSync(s.Gateway)
		s.op.expect(0, "reset alice --dry-run", "Would clear 1 counter")
		s.op.expect(1, "inspect alice")
		s.op.once(0, "reset alice", "Cleared 1 counter")
		s.op.once(1, "reset alice", "nothing was cleared")
		s.awaitStatus("alice", 200)
	})
}

func TestADryRunLimitNeitherRefusesNorBills(t *testing.T) {
	inEachShop(t, "limit: [2], period: month, dry_run: true", func(_ *testing.T, s shop) {
		s.Send(5, "/a", "apikey: alice")
		awaitSync(s.Gateway)
		s.op.expect(0, "top", "would refuse for", "(dry run)")
		s.op.fails("usage", "a dry run stops counting at its limit")
		s.op.fails("ban alice --for 1h", "is a dry run")
	})
}

func TestABanNeverFallsOnAnOrganisationThatWasNotNamed(t *testing.T) {
	gw, op := loadToOperate(t, keyedAPI(hourly(50)+", identifier: tag, tag_prefix: 'group:'"))
	gw.Get("/a", "apikey: pam").Expect(200)
	op.fails("ban pam --for 1h", "It counts with tag group:premium")
	gw.Get("/a", "apikey: pat").Expect(200)
	op.once(0, "ban --tag group:premium --for 1h")
	gw.Get("/a", "apikey: pat").Expect(429)
	op.fails("unban pam", "It shares the ban of tag group:premium")
}

func TestWhatCountsInMemoryIsNeverPassedOver(t *testing.T) {
	config := strings.Replace(keyedAPI(hourly(50)), "paths: [/c]",
		"paths: [/c], plugins: [{name: rate-limiting-go, config: {strategy: local, "+hourly(5)+"}}]", 1)
	gw, op := loadToOperate(t, config)
	gw.Get("/a", "apikey: alice").Expect(200)
	for _, line := range []string{"inspect alice", "usage", "top", "ban alice --for 1h", "reset alice --dry-run"} {
		op.fails(line, "(route c) counts in each node's memory")
	}
}

func TestALimitInMoneyIsShownAndGrantedAsMoney(t *testing.T) {
	gatewaytest.NeedBridge(t)
	const prices = "on_reply: {reserve: 1000, llm_tokens: {currency: USD, input: 5, output: 25}}"
	gw, op := loadToOperate(t, keyedAPI("limit: [50000000], period: month, "+prices))
	gw.Do(harness.Request{Method: "POST", Path: "/a", Body: "{}", Headers: []string{"apikey: alice"}}).Expect(200)
	op.fails("grant alice 5EUR", "found no such limit")
	op.once(0, "grant alice 12.50USD", "Granted 12.50 USD", "62.50 USD (12.50 USD granted)")
	for _, line := range []string{"inspect alice", "usage", "top"} {
		op.expect(0, line, "62.50 USD")
	}
	op.expect(0, "usage --csv", ",62500000,", ",USD\n")
}
