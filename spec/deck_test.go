package spec

import (
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

var frontEnds = []harness.FrontEnd{harness.Bridge, harness.PDK}

func TestDeckSyncsEachScopeAndThenSeesNoDifference(t *testing.T) {
	for _, frontEnd := range frontEnds {
		t.Run(string(frontEnd), func(t *testing.T) {
			g := gatewaytest.StartOnPostgres(t, harness.Options{Redis: true, FrontEnds: []harness.FrontEnd{frontEnd}})
			file := g.DeckFile(`
_format_version: "3.0"
services:
  - name: shop
    url: http://upstream:8080
    routes:
      - {name: browse, paths: [/browse]}
      - name: checkout
        paths: [/checkout]
        plugins: [{name: rate-limiting-go, config: {limit: [2], window_size: [3600]}}]
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          limit: [3, 100]
          window_size: [3600, 86400]
          group_limits: [{group: gold, limit: [5], window_size: [3600]}]
          rules: [{name: writes, methods: [POST], limit: [1], window_size: [3600]}]
consumers:
  - {username: ada, keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}], tags: ["group:gold"]}
  - username: cy
    keyauth_credentials: [{key: cy}]
    plugins: [{name: rate-limiting-go, config: {limit: [4], window_size: [3600]}}]
`)
			g.Sync(file)
			g.ExpectAdmitted(3, "/browse", "apikey: ada")
			g.ExpectAdmitted(2, "/checkout", "apikey: ada")
			g.ExpectAdmitted(5, "/browse", "apikey: bea")
			g.ExpectAdmitted(4, "/browse", "apikey: cy")

			g.Deck("diff", "--non-zero-exit-code", file)
			g.Deck("diff", "--non-zero-exit-code", g.DeckFile(g.Deck("dump")))
		})
	}
}
