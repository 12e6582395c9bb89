package spec

import (
	"net/http"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMigratedUnnamedServicesCountApart(t *testing.T) {
	node := gatewaytest.Load(t, migrated(t, `
services:
  - {url: "http://upstream:8080", routes: [{name: a, paths: [/a]}], plugins: [{name: rate-limiting, config: {hour: 2}}]}
  - {url: "http://upstream:8080", routes: [{name: b, paths: [/b]}], plugins: [{name: rate-limiting, config: {hour: 2}}]}
`)).On(0)
	node.ExpectAdmitted(2, "/a")
	node.ExpectAdmitted(2, "/b")
}

func TestAMigratedLimitHoldsUnderTheOldPluginsRedisUser(t *testing.T) {
	g := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1})
	client := redis.NewClient(&redis.Options{Addr: g.RedisAddr})
	defer client.Close()
	g.Must(client.Do(t.Context(), "acl", "setuser", "gateway", "on", ">pw", "~*", "+@all", "-time").Err())
	g.Load(migrated(t, `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
plugins:
  - name: rate-limiting
    config: {hour: 2, policy: redis, redis: {host: "${REDIS_HOST}", port: ${REDIS_PORT},
      username: gateway, password: pw}}
`))
	g.ExpectAdmitted(2, "/a")
}

func TestMigratedServiceProtectionAppliesBesideAClientsLimit(t *testing.T) {
	node := gatewaytest.Load(t, migrated(t, `
services:
  - name: ledger
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}]
    plugins: [{name: service-protection, config: {limit: [5], window_size: [3600], window_type: fixed}}]
  - {name: other, url: "http://upstream:8080", routes: [{name: b, paths: [/b]}]}
consumers:
  - {username: ada, keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}]}
plugins:
  - {name: key-auth}
  - {name: rate-limiting-advanced, config: {limit: [3], window_size: [3600], window_type: fixed}}
`)).On(0)
	node.ExpectAdmitted(3, "/a", "apikey: ada")
	node.ExpectAdmitted(2, "/a", "apikey: bea")
	node.ExpectAdmitted(1, "/b", "apikey: bea")
}

func TestAMigratedUpstreamKeepsItsCostHeader(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Start(t, harness.Options{
		Workers: 1, FrontEnds: []harness.FrontEnd{harness.Bridge},
		Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Kong-Limit", r.Header.Get("Cost"))
		}),
	})
	g.Load(migrated(t, `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
consumers:
  - {username: ada, keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}]}
plugins:
  - {name: key-auth}
  - {name: response-ratelimiting, config: {limits: {videos: {hour: 4}, images: {hour: 3}}}}
`))
	for range 5 {
		g.Get("/a", "apikey: ada", "Cost: unknown=9").Expect(200, "X-Kong-Limit: ")
	}
	g.ExpectAdmitted(2, "/a", "apikey: ada", "Cost: videos=2, images=1")
	g.ExpectAdmitted(3, "/a", "apikey: bea", "Cost: images=1")
}

func TestMigratedExpressionsSetTheKeyTheLimitAndTheCondition(t *testing.T) {
	harness.AvoidEdge(time.Hour, time.Minute)
	node := gatewaytest.Load(t, migrated(t, `
services:
  - name: search
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}]
    plugins:
      - name: rate-limiting-advanced
        condition: default(http.headers.x_probe != "1", true)
        config: {strategy: local, custom_key: nobody, limit: [2, 50], window_size: [3600, 86400]}
        expressions:
          custom_key: http.headers.x_tenant
          limit: ['"gold" in consumer_group.names ? 4 : 2', ""]
  - name: reports
    url: http://upstream:8080
    routes: [{name: b, paths: [/b]}]
    plugins:
      - name: rate-limiting
        config: {policy: local, month: 1}
        expressions:
          month: |
            consumer.username == "ada"
              ? 3 : 1
consumer_groups: [{name: gold}]
consumers:
  - {username: ada, groups: [{name: gold}], keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}]}
plugins: [{name: key-auth}]
`)).On(0)
	node.ExpectAdmitted(4, "/a", "apikey: ada", "X-Tenant: acme")
	node.ExpectAdmitted(2, "/a", "apikey: bea", "X-Tenant: zenith")
	node.ExpectAdmitted(2, "/a", "apikey: bea")
	node.Get("/a", "apikey: bea", "X-Probe: 1").Expect(200)
	node.ExpectAdmitted(3, "/b", "apikey: ada")
	node.ExpectAdmitted(1, "/b", "apikey: bea")
}

func TestAMigratedRuleKeepsItsGroups(t *testing.T) {
	node := gatewaytest.Load(t, migrated(t, `
services: [{name: shop, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
consumer_groups:
  - name: gold
    plugins: [{name: rate-limiting-advanced, config: {limit: [5], window_size: [3600]}}]
consumers:
  - {username: ada, groups: [{name: gold}], keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}]}
plugins:
  - {name: key-auth}
  - {name: rate-limiting-go, config: {strategy: local, identifier: global, limit: [100], window_size: [3600]}}
  - name: rate-limiting-advanced
    config: {limit: [3], window_size: [3600], enforce_consumer_groups: true, consumer_groups: [gold]}
`)).On(0)
	node.ExpectAdmitted(5, "/a", "apikey: ada")
	node.ExpectAdmitted(3, "/a", "apikey: bea")
}
