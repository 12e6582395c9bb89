package spec

import (
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestTheBridgesSchemasKeepDecksDiffEmptyAndJudgeAPatch(t *testing.T) {
	g := gatewaytest.StartOnPostgres(t,
		harness.Options{Redis: true, Backpressure: true, FrontEnds: []harness.FrontEnd{harness.Bridge}})
	file := g.DeckFile(`
_format_version: "3.0"
plugins:
  - {name: backpressure-go, config: {max_concurrent: 5, breaker: {failures: 3}, lanes: [{priority: 1, groups: [pro]}]}}
  - name: rate-limiting-go
    instance_name: plans
    config:
      limit: [100]
      window_size: [86400]
      timezone: Europe/Berlin
      notify_at: [80, 50]
      on_reply: {reserve: 10, llm_tokens: {output: 2.5}}
      rules:
        - {name: bulk, headers: {X-Mode: [bulk], X-Any: []}, routes: [b, a], limit: [1], window_size: [60]}
        - {name: login, identifier: body, parameter: user, on_reply: {statuses: ["401"]}, ban_seconds: 9,
          limit: [5], window_size: [60]}
`)
	g.Sync(file)
	g.Deck("diff", "--non-zero-exit-code", file)
	g.Deck("diff", "--non-zero-exit-code", g.DeckFile(g.Deck("dump")))

	// A patch is judged together with the fields that it leaves as they are.
	patch := func(config string) harness.Response {
		return g.Nodes[0].Admin(http.MethodPatch, "/plugins/plans", `{"config": `+config+`}`)
	}
	r := patch(`{"limit": [9]}`)
	if r.Status != http.StatusBadRequest || !strings.Contains(r.Body, "its reserve is more than") {
		t.Errorf("a limit below the reserve: %v", r)
	}
	if r := patch(`{"limit": [10]}`); r.Status != http.StatusOK {
		t.Errorf("a limit that holds the reserve: %v", r)
	}
}
