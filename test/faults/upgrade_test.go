package faults

import (
	"errors"
	"fmt"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// The steps are those of the changelog: on each node, first the server and then the bridge.
func TestAFleetUpgradesFromTheFirstReleaseUnderTrafficAndKeepsItsCounts(t *testing.T) {
	gatewaytest.NeedBridge(t)
	t.Parallel()
	first, err := harness.BuildRelease(harness.Release010)
	old := first.Limiter()
	if errors.Is(err, harness.ErrNoHistory) {
		t.Skip(err)
	}
	must(t, err)
	current, err := harness.Build("cmd/rate-limiting-go")
	must(t, err)

	// Each of these routes names its counters in another way, and has a client that spends its quota before the upgrade.
	const quota = "limit: [3], window_size: [86400]" + patientRedis
	config := api("synchronous", daily(plenty)+synchronous+patientRedis, "batched", daily(plenty)+batched+patientRedis) + fmt.Sprintf(`
      - {name: consumer, paths: [/consumer], plugins: [{name: key-auth}, {name: rate-limiting-go, config: {%[1]s}}]}
      - {name: credential, paths: [/credential], plugins: [{name: key-auth}, {name: rate-limiting-go, config: {%[1]s, identifier: credential}}]}
      - {name: header, paths: [/header], plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: header, header_name: apikey}}]}
      - {name: path, paths: [/path], plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: path, path: /path, window_type: sliding_log}}]}
      - {name: both, paths: [/both], plugins: [{name: rate-limiting-go, config: {%[1]s, compound_identifier: [ip, service], window_type: token_bucket}}]}
      - {paths: [/unnamed], plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: route, window_type: fixed}}]}
consumers: [{username: alice, keyauth_credentials: [{key: alice}]}]
`, quota)
	spent := []string{"/consumer", "/credential", "/header", "/path", "/both", "/unnamed"}
	gw := gatewaytest.Start(t, harness.Options{
		Nodes: 2, FrontEnds: []harness.FrontEnd{harness.PDK, harness.PDK}, Limiters: []string{old, old},
		Redis: true, TrustedIPs: "127.0.0.1", Config: config,
	})
	for _, path := range spent {
		gw.ExpectAdmitted(3, path, "apikey: alice")
	}
	warmUp(gw, "batched", batched)
	loads := map[string]*traffic{
		"synchronous": startTraffic(t, gw, "synchronous", newClient(), newClient()),
		"batched":     startTraffic(t, gw, "batched", newClient(), newClient()),
	}
	expectLimiting := func(step string) {
		t.Log("after", step)
		for _, load := range loads {
			load.await(50)
		}
		for _, path := range spent {
			expectTally(t, gw.Send(4, path, "apikey: alice"), harness.Tally{429: 4})
		}
		for _, route := range []string{"synchronous", "batched"} { // each node sees what the other adds to a counter
			c := newClient()
			for i := range 2 {
				gw.On(i).Get("/"+route, c.header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", plenty-1-i))
			}
		}
	}

	for i, node := range gw.Nodes {
		node.Limiter.Path = current
		gw.Must(node.Limiter.Replace())
		expectLimiting(fmt.Sprint("the new server on node ", i))
		node.FrontEnd = harness.Bridge
		gw.Must(node.Reload())
		expectLimiting(fmt.Sprint("the bridge on node ", i))
	}

	admitted := map[string]map[client]int{}
	for route, load := range loads {
		admitted[route] = load.expectAllPassed()
	}
	for route, counts := range admitted {
		single(gw.RedisAddr).expectCounts(t, gw, route, counts)
	}
	// Over go-pdk's protocol, a node without its server would answer 500.
	for i, node := range gw.Nodes {
		gw.Must(node.Limiter.Stop())
		gw.On(i).Get("/synchronous").Expect(200)
	}
}
