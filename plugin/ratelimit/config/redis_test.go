package config_test

import (
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

const redisURL = "rediss://app:p%40ss@shared:6380/2"

func TestStrategy(t *testing.T) {
	for _, tc := range []struct {
		fields, url string
		usesRedis   bool
	}{
		{``, "", false},
		{`"sync_rate": -1, "redis": {"port": 6379, "cluster_nodes": {}}`, "", false},
		{`"strategy": "local", "sync_rate": 1, "redis": {"host": "a"}`, redisURL, false},
		{`"strategy": "local", "redis": {"host": "", "$refs": {"host": "{vault://env/h}"}}`, "", false},
		{`"strategy": "redis"`, "", true},
		{`"sync_rate": 1`, "", true},
		{`"redis": {"host": "a"}`, "", true},
		{`"redis": {"cluster_addresses": ["a:1"]}`, "", true},
		{``, redisURL, true},
	} {
		expect(t, tc.fields+" "+tc.url, parse(t, tc.fields, tc.url).Redis != nil, tc.usesRedis)
	}
}

func TestRedisOptions(t *testing.T) {
	const sentinel = `"host": "old", "sentinel_master": "m", "sentinel_password": "s", "sentinel_addresses": ["s0:1"]`
	for _, tc := range []struct {
		name, redis, url string
		want             redisconn.Options
	}{
		{"no address", `"port": 7000`, "", redisconn.Options{Addr: "127.0.0.1:7000"}},
		{
			"the URL", ``, redisURL,
			redisconn.Options{Addr: "shared:6380", Username: "app", Password: "p@ss", Database: 2, TLS: true},
		},
		{"a bare URL", ``, "redis://[::1]\n", redisconn.Options{Addr: "[::1]:6379"}},
		{
			"the config over the URL", `"password": "own", "database": 5, "ssl_verify": false`, redisURL,
			redisconn.Options{Addr: "shared:6380", Password: "own", Database: 5, TLS: true, SkipVerify: true},
		},
		{"a host takes nothing from the URL", `"host": "::1"`, redisURL, redisconn.Options{Addr: "[::1]:6379"}},
		{
			"null still verifies", `"host": "a", "ssl": true, "ssl_verify": null, "server_name": "b"`, "",
			redisconn.Options{Addr: "a:6379", TLS: true, ServerName: "b"},
		},
		{
			"a proxy", `"host": "a", "redis_proxy_type": "envoy_v1.31"`, "",
			redisconn.Options{Addr: "a:6379", Proxied: true},
		},
		{
			"Sentinel over host", sentinel + `, "sentinel_nodes": [{"host": "s1", "port": 26379}]`, "",
			redisconn.Options{SentinelAddrs: []string{"s1:26379"}, SentinelMaster: "m", SentinelPassword: "s"},
		},
		{
			"Cluster over Sentinel", sentinel + `, "cluster_nodes": [{"ip": "c"}], "database": 1`, "",
			redisconn.Options{ClusterAddrs: []string{"c:6379"}, MaxRedirects: 5, Database: 1},
		},
	} {
		tc.want.PoolSize = 256
		tc.want.ConnectTimeout = 2 * time.Second
		tc.want.SendTimeout = 2 * time.Second
		tc.want.ReadTimeout = 2 * time.Second
		expect(t, tc.name, *parse(t, `"strategy": "redis", "redis": {`+tc.redis+`}`, tc.url).Redis, tc.want)
	}
}

func TestTimeoutFillsThoseThatAreUnset(t *testing.T) {
	r := parse(t, `"redis": {"host": "a", "timeout": 25, "send_timeout": 0, "read_timeout": 10}`, "").Redis
	const ms = time.Millisecond
	expect(t, "timeouts", []time.Duration{r.ConnectTimeout, r.SendTimeout, r.ReadTimeout},
		[]time.Duration{25 * ms, 25 * ms, 10 * ms})
}

func TestABadURLIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, url := range []string{
		"s3cret:6379", "http://:s3cret@a", "redis://:s3cret@", "redis://:s3cret@a:0", "redis://:s3cret@a:70000",
		"redis://:s3cret@a/x", "redis://:s3cret@a?ssl=true", "redis://:s3cret%@a", "redis://a:1#s3cret@b",
	} {
		_, err := config.Parse(with(""), url)
		if err == nil || !strings.HasPrefix(err.Error(), fields.RedisURLEnv) ||
			strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
