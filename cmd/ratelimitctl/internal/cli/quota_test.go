package cli_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/test/redistest"
)

var alice = identity.OfConsumer(identity.Consumer{ID: gateway.DerivedID(gateway.Consumers, "alice")}, "")

// charge counts one request of each identity, in a rule that has the identity's name.
func charge(t *testing.T, opts redisconn.Options, identities map[string]identity.Identity) {
	t.Helper()
	opts.ReadTimeout = time.Minute
	client := redisconn.New(opts, nil)
	defer client.Close()
	for rule, who := range identities {
		op := &fleet.Call{
			Key: limiter.Key{
				Namespace: "shop",
				Rule:      rule,
				Kind:      who.Kind,
				Value:     who.Value,
			},
			Node: "test",
			Seq:  1,
			Cost: 1,
			Counters: []fleet.Counter{
				{Window: limiter.Window{Algorithm: limiter.SlidingLog, Size: time.Hour, Limit: 5}, Checked: true},
			},
		}
		if _, err := redisstore.New(client, redisstore.Options{}).Take(t.Context(), []*fleet.Call{op}); err != nil {
			t.Fatal(err)
		}
	}
}

// rulesFound runs inspect or reset, and returns the rules that it reports on.
func rulesFound(t *testing.T, line, stdin string) (rules []string) {
	t.Helper()
	_, stdout, stderr := run(t, line+" --json", stdin)
	var report quota.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || strings.Contains(stdout, "s3cret") {
		t.Fatalf("%s: %v\n%s%s", line, err, stdout, stderr)
	}
	for _, limit := range report.Limits {
		rules = append(rules, limit.Rule)
	}
	return rules
}

func TestOnlyTheNamedClientIsFound(t *testing.T) {
	cluster := redistest.NewCluster(t, redistest.Options{Password: "s3cret"}, false)
	charge(
		t,
		redisconn.Options{ClusterAddrs: redistest.Addrs(cluster.Primaries), Password: "s3cret"},
		map[string]identity.Identity{
			"id":        alice,
			"name":      {Kind: "username", Value: "alice"},
			"on-route":  identity.Compound(alice, identity.OfRoute("r1")),
			"with-ip":   identity.Compound(identity.OfIP("192.0.2.1"), alice),
			"longer":    {Kind: "username", Value: "alice-2"},
			"namesake":  {Kind: "custom_id", Value: "alice"},
			"ip":        identity.OfIP("192.0.2.1"),
			"longer-ip": identity.OfIP("192.0.2.10"),
			"glob":      {Kind: "username", Value: "*"},
			"key":       identity.OfHeader("apikey", "s3cret"),
			"verified":  identity.OfHeader("X-Org", "acme"),
			"both":      identity.Compound(identity.OfHeader("X-Org", "acme"), identity.OfIP("2001:db8::1")),
			"claims":    identity.OfClaims([]string{"iss", "sub"}, []string{"a,b", "c=d"}),
		},
	)
	redis := " --cluster --redis redis://:s3cret@" + cluster.Primaries[0].Addr()
	for _, tc := range []struct{ line, stdin, want string }{
		{"inspect alice", "", "id name on-route"},
		{"inspect " + strings.ToUpper(alice.Value), "", "id on-route"},
		{"inspect alice --ip 192.0.2.1", "", "with-ip"},
		{"inspect --ip ::ffff:192.0.2.1", "", "ip"},
		{"inspect --custom-id alice", "", "namesake"},
		{"inspect --identity username=alice-2", "", "longer"},
		{"inspect --identity header.x-org=acme", "", "verified"},
		{"inspect --identity header.x-org=" + limiter.Digest("acme"), "", "verified"},
		{"inspect --identity header.x-org,ip=acme,2001:db8::/64", "", "both"},
		{"inspect --header apikey", "s3cret\r\n", "key"},
		{"inspect --claim iss=a,b --claim sub=c=d", "", "claims"},
		{"inspect alice --namespace other", "", ""},
		{"inspect alice --key-prefix r*", "", ""},
		{"reset *", "", "glob"},
		{"reset alice", "", "id name on-route"},
		{"inspect alice", "", ""},
		{"inspect alice-2", "", "longer"},
		{"inspect alice --ip 192.0.2.1", "", "with-ip"},
	} {
		if got := strings.Join(rulesFound(t, tc.line+redis, tc.stdin), " "); got != tc.want {
			t.Errorf("%s finds %q, want %q", tc.line, got, tc.want)
		}
	}

	for _, server := range cluster.Primaries {
		if stats := server.Client().Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "cmdstat_keys") {
			t.Error("KEYS was called")
		}
	}
	exit, _, stderr := run(t, "reset alice"+strings.Replace(redis, "--cluster", "", 1), "")
	if exit != 2 || !strings.Contains(stderr, "pass --cluster") {
		t.Errorf("on one node of a Cluster: exit %d, %s", exit, stderr)
	}
}

func TestWhereRedisCannotBeSearched(t *testing.T) {
	server := redistest.New(t, redistest.Options{Config: []string{"user app on >s3cret ~rl:* +@all -scan"}})
	charge(t, redisconn.Options{Addr: server.Addr()}, map[string]identity.Identity{"": alice, "writes": alice})
	t.Setenv("SHOP_PASSWORD", "s3cret")
	file := fmt.Sprintf(`plugins: [{name: rate-limiting-go, config: {limit: [5], window_size: [3600], namespace: shop,
  rules: [{name: writes, limit: [5], window_size: [3600]}],
  redis: {host: 127.0.0.1, port: %d, username: app, password: "{vault://env/shop-password}",
    connection_is_proxied: true}}}]`, server.Port)
	login := " --redis redis://app:s3cret@" + server.Addr()

	for _, line := range []string{"inspect alice --file -", "inspect alice --namespace shop --rule writes" + login} {
		if got := rulesFound(t, line, file); !slices.Equal(got, []string{"", "writes"}) {
			t.Errorf("%s finds %q", line, got)
		}
	}
	exit, _, stderr := run(t, "inspect alice"+login, "")
	if exit != 2 || !strings.Contains(stderr, "pass --namespace") {
		t.Errorf("without a namespace: exit %d, %s", exit, stderr)
	}
}
