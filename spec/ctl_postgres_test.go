package spec

import (
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

const deckPlans = `
_format_version: "3.0"
services:
  - name: api
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}]
plugins:
  - name: key-auth
  - name: rate-limiting-go
    config: {namespace: plans, limit: [3], period: month MODE}
consumers:
  - {username: fay, keyauth_credentials: [{key: fay}]}
  - {username: gus, keyauth_credentials: [{key: gus}]}
`

func TestOnPostgresAnIDIsNeverGuessed(t *testing.T) {
	for _, frontEnd := range frontEnds {
		t.Run(string(frontEnd), func(t *testing.T) {
			inRedisModes(t, func(t *testing.T, mode string) {
				g := gatewaytest.StartOnPostgres(t,
					harness.Options{Redis: true, FrontEnds: []harness.FrontEnd{frontEnd}})
				expectNoGuess(t, g, g.DeckFile(strings.Replace(deckPlans, " MODE", mode, 1)))
			})
		})
	}
}

func expectNoGuess(t *testing.T, g *gatewaytest.Gateway, file string) {
	g.Sync(file)
	use(g, 3, "fay")
	use(g, 1, "gus")
	g.Get("/a", "apikey: fay").Expect(429)
	awaitSync(g)

	redis := "--redis=redis://" + g.RedisAddr
	byFile := operator{t: t, sources: [][]string{{redis, "--file", file}}}
	for _, line := range []string{"grant fay 5000", "inspect fay", "ban fay --for 1h", "reset fay", "usage fay"} {
		byFile.fails(line, "Pass --admin")
	}
	if bill := byFile.output(0, "usage --csv"); strings.Count(bill, "\n") != 3 || !strings.Contains(bill, "\nfay,") {
		t.Errorf("want a row for fay and one for gus:\n%s", bill)
	}

	withIDs := operator{t: t, sources: [][]string{{redis, "--file", g.DeckFile(g.Deck("dump", "--with-id"))}}}
	withIDs.expect(1, "inspect fay", "is being refused")
	byAdmin := operator{t: t, sources: [][]string{{redis, "--admin", g.Nodes[0].AdminURL}}}
	byAdmin.once(0, "grant fay 5000")
	g.Eventually("the grant reaches the node", func() bool { return g.Get("/a", "apikey: fay").Status == 200 })
	byAdmin.fails("grant faye 5000", "Kong has no consumer faye")

	g.Must(g.Nodes[0].Admin("DELETE", "/consumers/gus", "").Err)
	byAdmin.fails("inspect gus", "Kong has no consumer gus")
	byAdmin.expect(0, "usage --csv", "\ngus,consumer,")
}
