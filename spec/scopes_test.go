package spec

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

func TestShippedKongYML(t *testing.T) {
	// The file's minutes become days, so that no window ends during the spec.
	config := strings.ReplaceAll(gatewaytest.File(t, "kong/kong.yml"), "window_size: [60", "window_size: [86400")
	gw := gatewaytest.Load(t, config)

	gw.Get("/orders").Expect(401)
	gw.ExpectAdmitted(5, "/orders", "apikey: alice-key").Expect(429, "X-RateLimit-Remaining-Hour: 95")
	gw.ExpectAdmitted(50, "/orders", "apikey: bob-key").Expect(429, "X-RateLimit-Remaining-Hour: 950")
	gw.ExpectAdmitted(2, "/exports", "apikey: alice-key")
}

func TestAdminAPIAnswers(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(1)))
	gw.Send(4, "/a") // Kong's fault with external plugins shows only once they have run
	for _, node := range gw.Nodes {
		for range 25 {
			r := node.Admin(http.MethodGet, "/", "")
			if r.Status != 200 || !strings.Contains(r.Body, "rate-limiting-go") {
				t.Fatalf("GET / on the Admin API: %v", r)
			}
		}
	}
}

// scopedAPI has a rate limiter in each of the scopes, the first with a limit of 1, the next of 2,
// and so on.
func scopedAPI(scopes ...string) string {
	config := `
services:
  - {name: first, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}, {name: b, paths: [/b]}]}
  - {name: second, url: "http://upstream:8080", routes: [{name: c, paths: [/c]}]}
` + customers + `
plugins:
  - {name: key-auth}
`
	for i, scope := range scopes {
		config += fmt.Sprintf("  - {name: rate-limiting-go, config: {%s}, %s}\n", hourly(i+1), scope)
	}
	return config
}

func TestServiceLimitSpansItsRoutesOnly(t *testing.T) {
	gw := gatewaytest.Load(t, scopedAPI("service: first"))
	gw.Get("/a", "apikey: alice").Expect(200)
	gw.Get("/b", "apikey: alice").Expect(429)
	gw.Get("/c", "apikey: alice").Expect(200, "RateLimit-Limit:")
}

func TestEachScopeCountsApart(t *testing.T) {
	gw := gatewaytest.Load(t, scopedAPI("route: a", "service: first", "enabled: true", "consumer: bob"))
	gw.ExpectAdmitted(1, "/a", "apikey: alice")
	gw.ExpectAdmitted(2, "/b", "apikey: alice")
	gw.ExpectAdmitted(3, "/c", "apikey: alice")

	gw.Get("/a", "apikey: bob").Expect(200)
	gw.Get("/b", "apikey: bob").Expect(200)
	gw.ExpectAdmitted(2, "/c", "apikey: bob")
}

func TestMostSpecificScopeWins(t *testing.T) {
	scopes := []string{
		"route: a, service: first, consumer: alice",
		"route: a, consumer: alice",
		"service: first, consumer: alice",
		"route: a, service: first",
		"consumer: alice",
		"route: a",
		"service: first",
		"tags: [global]",
	}
	gw := gatewaytest.Load(t, "")
	for i := range scopes {
		gw.Load(scopedAPI(scopes...))
		gw.Get("/a", "apikey: alice").Expect(200, fmt.Sprint("RateLimit-Limit: ", i+1),
			fmt.Sprint("RateLimit-Remaining: ", i))
		scopes[i] += ", enabled: false"
	}
}

func TestUnauthenticatedRequestsUseNoQuota(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(2)+", identifier: service"))
	for range 3 {
		gw.Get("/a", "apikey: wrong").Expect(401, "RateLimit-Limit:")
	}
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
}

const tieredLimits = `, group_limits: [
  {group: premium, limit: [4], window_size: [86400], window_type: fixed},
  {group: silver, limit: [3], window_size: [3600]}]`

func TestGroupLimits(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI(hourly(2)+tieredLimits+mode)).On(0)

		gw.ExpectAdmitted(2, "/a", "apikey: alice", "X-Consumer-Groups: premium") // the client's own claim
		gw.ExpectAdmitted(4, "/a", "apikey: pam").Expect(429, "X-RateLimit-Limit-Day: 4", "X-RateLimit-Limit-Hour:")
		gw.ExpectAdmitted(4, "/a", "apikey: pat") // in both groups: the first entry wins
		gw.ExpectAdmitted(3, "/a", "apikey: sam") // a tag without "group:" names no group
	})
}

func TestGroupsCountIsSharedByNodes(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		gatewaytest.Load(t, keyedAPI(hourly(2)+tieredLimits+mode)).ExpectAdmitted(4, "/a", "apikey: pam")
	})
}
