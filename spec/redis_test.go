package spec

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestWithRedisStopped(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "stops Redis")
	inRedisModes(t, func(t *testing.T, mode string) {
		// stopped returns one node, on which a client had used 2 of 5 when Redis stopped.
		stopped := func(t *testing.T, fields string) *gatewaytest.Gateway {
			gw := gatewaytest.Load(t, openAPI(hourly(5)+fields+mode)).On(0)
			gw.Send(2, "/a")
			gw.Redis.Kill()
			return gw
		}
		expectTally := func(t *testing.T, got, want harness.Tally) {
			t.Helper()
			if !maps.Equal(got, want) {
				t.Errorf("statuses %v, want %v", got, want)
			}
		}

		t.Run("limiting goes on from the last count", func(t *testing.T) {
			gw := stopped(t, "")
			expectTally(t, gw.Flood(200, 20, harness.Request{Path: "/a"}), harness.Tally{200: 3, 429: 197})
			gw.ExpectAdmitted(5, "/a", fromIP("192.0.2.1"))
			gw.Eventually("the node is degraded and Kong's log says so", func() bool {
				gw.Get("/a").Expect(429)
				return gw.Metric("rate_limiting_degraded") == 1 && strings.Contains(gw.KongLog(), gw.RedisAddr)
			})
		})
		t.Run("fallback allow lifts the limit", func(t *testing.T) {
			expectTally(t, stopped(t, ", fallback: allow").Send(10, "/a"), harness.Tally{200: 10})
		})
		t.Run("fault_tolerant false answers 503 until it is back", func(t *testing.T) {
			gw := stopped(t, ", fault_tolerant: false")
			for range 10 {
				gw.Get("/a").Expect(503).ExpectBetween("Retry-After", 1, 60)
			}
			gw.Must(gw.Redis.Restart())
			gw.Eventually("requests pass again", func() bool { return gw.Get("/a").Status == 200 })
		})
	})
}

func TestLoggingInToRedis(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "starts its own Redis")
	const password, aclPassword, wrongPassword = "default s3cret", "app-s3cret", "wrong-s3cret"
	certificate := func() *redistest.Certificate {
		c, err := redistest.NewCertificate(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	trustedCert := certificate()
	users := []string{"user app on >" + aclPassword + " ~rl:* +@all -@dangerous"}
	plain := redistest.New(t, redistest.Options{Password: password, Config: users})
	trusted := redistest.New(t, redistest.Options{Password: password, Config: users, Cert: trustedCert})
	untrusted := redistest.New(t, redistest.Options{Cert: certificate()})

	gw := gatewaytest.Start(t, harness.Options{
		Nodes:     2,
		ServerEnv: []string{"SSL_CERT_FILE=" + trustedCert.File},
		KongEnv:   []string{"REDIS_PASSWORD=" + password},
	})
	for i, tc := range []struct {
		name   string
		redis  *redistest.Server
		fields string
		works  bool
	}{
		{"password", plain, "password: " + password, true},
		{"password from a vault", plain, `password: "{vault://env/redis-password}"`, true},
		{"another database", plain, "database: 3, password: " + password, true},
		{"ACL user", plain, "username: app, password: " + aclPassword, true},
		{"no password", plain, "", false},
		{"wrong password", plain, "username: app, password: " + wrongPassword, false},
		{"TLS and ACL user", trusted, "ssl: true, username: app, password: " + aclPassword, true},
		{"TLS with the server's name", trusted, "ssl: true, server_name: redis.test, password: " + password, true},
		{"TLS with another name", trusted, "ssl: true, server_name: other.test, password: " + password, false},
		{"untrusted certificate", untrusted, "ssl: true", false},
		{"untrusted certificate, ssl_verify null", untrusted, "ssl: true, ssl_verify: null", false},
		{"untrusted certificate, ssl_verify false", untrusted, "ssl: true, ssl_verify: false", true},
	} {
		// No strategy is named: an address is enough to count in Redis.
		gw.Load(openAPI(fmt.Sprintf("%s, namespace: n%d, fault_tolerant: false, redis: {host: 127.0.0.1, port: %d, %s}",
			hourly(3), i, tc.redis.Port, tc.fields)))
		want := harness.Tally{503: 4}
		if tc.works {
			want = harness.Tally{200: 3, 429: 1}
		}
		if got := gw.Send(4, "/a"); !maps.Equal(got, want) {
			t.Errorf("%s: statuses %v, want %v", tc.name, got, want)
		}
	}

	if keyspace := plain.Client().Info(t.Context(), "keyspace").Val(); !strings.Contains(keyspace, "db3:") {
		t.Errorf("database 3 is empty:\n%s", keyspace)
	}
	if strings.Contains(gw.KongLog()+gw.ServerLog()+string(gw.Scrape()), "s3cret") {
		t.Error("a password is in a log or a metric")
	}
}
