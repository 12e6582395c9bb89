package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// A quotaReport is the JSON of inspect and reset.
type quotaReport struct {
	Limits []struct {
		Scope, Rule, Place string
		Windows            []struct{ Used int }
	}
}

// used returns the count in each window of each limit.
func (r quotaReport) used() (counts []int) {
	for _, limit := range r.Limits {
		for _, w := range limit.Windows {
			counts = append(counts, w.Used)
		}
	}
	return counts
}

func awaitSync(gw *gatewaytest.Gateway) {
	gw.Eventually("every hit is synced", func() bool { return gw.Metric("rate_limiting_unsynced_hits") == 0 })
}

func TestInspectAndResetOnBatchingNodes(t *testing.T) {
	inParallel(t)
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	// The warm-up's requests have no key, so they go by address and leave the consumers' counts alone.
	const config = `
services:
  - name: api
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}, {name: keyed, paths: [/keyed], plugins: [{name: key-auth}]}]
consumers:
  - {username: alice, keyauth_credentials: [{key: alice}]}
  - {username: alice-2, keyauth_credentials: [{key: alice-2}]}
plugins:
  - name: rate-limiting-go
    config:
      {limit: [400, 5000], window_size: [3600, 86400], window_type: fixed, counter_key: consumer.username,
       namespace: nodes, sync_rate: 0.5, redis: {timeout: 20000, %s}}
`
	for _, topology := range []string{"single", "cluster"} {
		t.Run(topology, func(t *testing.T) {
			var address string
			if topology == "cluster" {
				address = fmt.Sprintf("cluster_nodes: [{ip: 127.0.0.1, port: %d}]",
					redistest.NewCluster(t, redistest.Options{}, false).Primaries[0].Port)
			} else {
				address = fmt.Sprintf("host: 127.0.0.1, password: s3cret, port: %d",
					redistest.New(t, redistest.Options{Password: "s3cret"}).Port)
			}
			gw, file := gatewaytest.Load(t, fmt.Sprintf(config, address)), kongFile(t, fmt.Sprintf(config, address))
			expectUsed := func(command, consumer string, exit, want int) {
				t.Helper()
				awaitSync(gw)
				got := ctlJSON[quotaReport](t, exit, command, consumer, "--file", file).used()
				if !slices.Equal(got, []int{want, want}) {
					t.Fatalf("%s %s: used %v, want %d in both windows", command, consumer, got, want)
				}
			}
			alice := harness.Request{Path: "/keyed", Headers: []string{"apikey: alice"}}

			for i, node := range gw.Nodes {
				client := 0
				gw.Eventually("the node admits locally", func() bool {
					gw.Send(4, "/a", fromIP(fmt.Sprintf("10.%d.%d.%d", i, client/256, client%256)))
					client++
					return localAdmissions(gw.On(i)) > 0
				})
				before := localAdmissions(gw.On(i))
				if got := node.Flood(100, 4, alice); got[200] != 100 || localAdmissions(gw.On(i)) == before {
					t.Fatalf("node %d: statuses %v, want all admitted and some of them locally", i, got)
				}
			}
			gw.Send(7, "/keyed", "apikey: alice-2")
			expectUsed("inspect", "alice", 0, 200)
			expectUsed("inspect", "alice", 0, 200) // looking costs nothing

			admitted := 200 + gw.Flood(400, 8, alice)[200]
			expectUsed("inspect", "alice", 1, admitted)
			for i := range gw.Nodes {
				gw.On(i).Do(alice).Expect(429)
			}

			expectUsed("reset", "alice", 0, admitted)
			cleared := time.Now()
			for i := range gw.Nodes {
				gw.Eventually("the node admits her again", func() bool { return gw.On(i).Do(alice).Status == 200 })
			}
			t.Logf("inspect showed 200 of 200 and %d of %[1]d admitted; both nodes admitted again %v after the reset",
				admitted, time.Since(cleared).Round(time.Millisecond))
			expectUsed("inspect", "alice", 0, 2)
			expectUsed("inspect", "alice-2", 0, 7)
		})
	}
}

func TestResetFreesEachAlgorithmAndIdentifier(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	for _, tc := range []struct {
		fields, header string
		client         []string
	}{
		{"window_type: sliding, identifier: ip", fromIP("2001:db8::1"), []string{"--ip", "2001:db8::2"}},
		{
			"window_type: sliding_log, identifier: header, header_name: X-Tenant", "X-Tenant: a*[b",
			[]string{"--header", "x-tenant: a*[b"},
		},
		{"window_type: token_bucket, counter_key: consumer.custom_id", "X: 1", []string{"--custom-id", "org-1"}},
		{"window_type: fixed, identifier: path, path: /a", "X: 1", []string{"--path", "/a"}},
	} {
		t.Run(tc.fields, func(t *testing.T) {
			gw := gatewaytest.Load(t, keyedAPI(hourly(3)+", "+tc.fields))
			args := append([]string{"--redis", "redis://" + gw.RedisAddr}, tc.client...)
			gw.ExpectAdmitted(3, "/a", "apikey: alice", tc.header)
			if text := ctl(t, 1, append([]string{"inspect"}, args...)...); !strings.Contains(text, "refuses for") {
				t.Errorf("inspect does not say for how long:\n%s", text)
			}
			ctl(t, 0, append([]string{"reset"}, args...)...)
			ctl(t, 1, append([]string{"reset"}, args...)...) // nothing is left
			gw.ExpectAdmitted(3, "/a", "apikey: alice", tc.header)
		})
	}
}

func TestInspectKnowsAWindowThatWasDropped(t *testing.T) {
	const limit = ", identifier: ip, namespace: n, strategy: redis"
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	gw := gatewaytest.Load(t, openAPI(hourly(2)+limit))
	gw.ExpectAdmitted(2, "/a")
	daily := openAPI("limit: [9], window_size: [86400]" + limit)
	gw.Load(daily)
	gw.Get("/a").Expect(200)
	text := ctl(t, 0, "inspect", "--ip", "127.0.0.1", "--file", kongFile(t, daily), "--redis", "redis://"+gw.RedisAddr)
	if strings.Count(text, "no longer in the file") != 1 {
		t.Errorf("want the hour marked, and the day not:\n%s", text)
	}
}

func TestInspectFindsKongsIDsByName(t *testing.T) {
	gatewaytest.NeedKong(t)
	config := `
services:
  - name: shop
    url: http://upstream:8080
    routes:
      - name: a
        paths: [/a]
        plugins: [{name: rate-limiting-go,
          config: {limit: [9], window_size: [3600], compound_identifier: [consumer, route]}}]
      - {name: b, paths: [/b]}
      - {name: c, paths: [/c]}
    plugins: [{name: rate-limiting-go, config: {limit: [9], window_size: [3600]}}]
plugins:
  - {name: key-auth}
  - {name: rate-limiting-go, route: c, consumer: alice, config: {limit: [9], window_size: [3600]}}
` + customers
	gw := gatewaytest.Load(t, config)
	for i, path := range []string{"/a", "/b", "/c"} {
		gw.Send(i+1, path, "apikey: alice")
	}
	want := []string{"route a/route a: 1", "route c, consumer alice/: 3", "service shop/: 2"}
	for flag, directory := range map[string]string{"--file": kongFile(t, config), "--admin": gw.Nodes[0].AdminURL} {
		var got []string
		report := ctlJSON[quotaReport](t, 0, "inspect", "alice", flag, directory, "--redis", "redis://"+gw.RedisAddr)
		for _, limit := range report.Limits {
			got = append(got, fmt.Sprint(limit.Scope, "/", limit.Place, ": ", limit.Windows[0].Used))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("with %s: %q, want %q", flag, got, want)
		}
	}

	gw.Load(keyedAPI(hourly(1) + ", identifier: consumer-group"))
	gw.ExpectAdmitted(1, "/a", "apikey: pam")
	text := ctl(t, 1, "inspect", "pam", "--admin", gw.Nodes[0].AdminURL, "--redis", "redis://"+gw.RedisAddr)
	if !strings.Contains(text, "counter of group premium") {
		t.Errorf("inspect does not show her group's counter:\n%s", text)
	}
	ctl(t, 1, "inspect", "--group", "premium", "--redis", "redis://"+gw.RedisAddr)
}
