package spec

import (
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// consumersWithinAService limits alice to 4, pam to 8 and their service to 10.
var consumersWithinAService = hourly(4) + ", group_limits: [{group: premium, " + hourly(8) + "}]" +
	", rules: [{name: service, identifier: service, " + hourly(10) + "}]"

func expectServiceLimitCapsItsConsumers(t *testing.T, gw *gatewaytest.Gateway) {
	t.Helper()
	alice, pam := together(gw.Nodes, 20, get("/a", "apikey: alice")), together(gw.Nodes, 20, get("/b", "apikey: pam"))
	byAlice, byPam := statusesOf(alice())[200], statusesOf(pam())[200]
	// On a Cluster, a charge that is about to be refunded may have refused a request that had room.
	byAlice += gw.Send(4, "/a", "apikey: alice")[200]
	byPam += gw.Send(8, "/b", "apikey: pam")[200]
	if byAlice > 4 || byPam > 8 || byAlice+byPam != 10 {
		t.Errorf("admitted %d of alice's and %d of pam's, want at most 4 and 8, and 10 in all", byAlice, byPam)
	}

	gw.ExpectAdmitted(0, "/a", "apikey: bob")
	gw.ExpectAdmitted(4, "/c", "apikey: bob") // on another service, with all of his quota
}

func TestAServiceLimitCapsItsConsumers(t *testing.T) {
	t.Run("local", func(t *testing.T) {
		expectServiceLimitCapsItsConsumers(t,
			gatewaytest.Load(t, keyedAPI(consumersWithinAService+", strategy: local")).On(0))
	})
	inRedisModes(t, func(t *testing.T, mode string) {
		expectServiceLimitCapsItsConsumers(t, gatewaytest.Load(t, keyedAPI(consumersWithinAService+mode)))
	})
	t.Run("cluster", func(t *testing.T) {
		gatewaytest.SkipOnCompose(t, "starts its own Redis")
		seed := redistest.NewCluster(t, redistest.Options{}, false).Primaries[0].Addr()
		expectServiceLimitCapsItsConsumers(t,
			gatewaytest.Load(t, keyedAPI(consumersWithinAService+", redis: {cluster_addresses: ['"+seed+"']}")))
	})
}

func TestRulesMatchTheMethodAndTheNormalisedPath(t *testing.T) {
	gw := gatewaytest.Load(t,
		openAPI(hourly(100)+", rules: [{name: pay, methods: [post, PUT], path_prefix: /a/payments, "+hourly(1)+"}]"))
	gw.Do(post("/a/payments")).Expect(200, "RateLimit-Limit: 1")

	for _, path := range strings.Fields(`/a/payments/ /a/payments/7 /a/payments?x=1 /a/payments;v=1 /a/payments-bulk
		//a///payments /a/./payments /b/../a/payments /a/x/%2e%2E/payments /%61/%70ayments`) {
		gw.Do(post(path)).Expect(429)
	}
	gw.Do(harness.Request{Method: "PUT", Path: "/a/payments"}).Expect(429)

	for _, r := range []harness.Request{get("/a/payments"), post("/a/payment"), post("/a/payments/../orders"),
		post("/a?to=/a/payments")} {
		gw.Do(r).Expect(200, "RateLimit-Limit: 100")
	}
}

func TestARuleChargesItsCostAndARefusalNothing(t *testing.T) {
	for _, windowType := range []string{"sliding", "fixed", "sliding_log", "token_bucket"} {
		t.Run(windowType, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string) {
				gw := gatewaytest.Load(t, openAPI(hourly(5)+mode+
					", rules: [{name: export, path_prefix: /b, cost: 4, limit: [10], window_size: [86400], "+
					"window_type: "+windowType+"}]")).On(0)
				// Room for one more.
				gw.Get("/b").Expect(200, "X-RateLimit-Remaining-Day: 6", "X-RateLimit-Remaining-Hour: 4",
					"RateLimit-Remaining: 6")
				gw.Get("/b").Expect(200, "X-RateLimit-Remaining-Day: 2", "X-RateLimit-Remaining-Hour: 3")
				for range 3 {
					gw.Get("/b").Expect(429, "RateLimit-Limit: 10", "X-RateLimit-Remaining-Day: 2",
						"X-RateLimit-Remaining-Hour: 3")
				}
				gw.ExpectAdmitted(3, "/a")
			})
		})
	}
}

func TestHeadersDescribeTheTightestRule(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(3)+", rules: [{name: address, identifier: ip, "+hourly(4)+"}]"))
	expect := func(key string, status, limit, remaining int) {
		t.Helper()
		gw.Get("/a", "apikey: "+key).Expect(status,
			fmt.Sprint("RateLimit-Limit: ", limit), fmt.Sprint("RateLimit-Remaining: ", remaining),
			fmt.Sprint("X-RateLimit-Limit-Hour: ", limit), fmt.Sprint("X-RateLimit-Remaining-Hour: ", remaining))
	}
	expect("alice", 200, 3, 2)
	expect("alice", 200, 3, 1)
	expect("bob", 200, 4, 1)
	expect("bob", 200, 4, 0)
	expect("pam", 429, 4, 0)
}
