package cli_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/activity"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/test/redistest"
)

var monthly = limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 100}

// A till charges clients in a Redis, at any time.
type till struct {
	t      testing.TB
	client *redisconn.Client
	calls  int
	name   string // of the clients that it charges
}

func newTill(t testing.TB, opts redisconn.Options) *till {
	opts.ReadTimeout = time.Minute
	client := redisconn.New(opts, nil)
	t.Cleanup(func() { client.Close() })
	return &till{t: t, client: client}
}

func (c *till) charge(at time.Time, namespace string, who identity.Identity, units int64, w limiter.Window) {
	c.t.Helper()
	c.calls++
	call := &fleet.Call{
		Key: limiter.Key{
			Namespace: namespace,
			Kind:      who.Kind,
			Value:     who.Value,
		},
		Node:     fmt.Sprint("test", c.calls),
		Seq:      1,
		Cost:     units,
		Name:     c.name,
		Counters: []fleet.Counter{{Window: w, Checked: true}},
	}
	_, err := redisstore.New(c.client, redisstore.Options{Now: func() time.Time {
		return at
	}}).Take(c.t.Context(), []*fleet.Call{call})
	if err != nil {
		c.t.Fatal(err)
	}
}

// postCurrency does for the main limit of each namespace what a node does that has served it.
func (c *till) postCurrency(currency string, namespaces ...string) {
	c.t.Helper()
	board := activity.NewBoard(c.client, redisstore.DefaultPrefix)
	node := activity.NewPublisher(board, func() activity.Node { return activity.Node{} }, func(error) {})
	for _, namespace := range namespaces {
		node.Record(&activity.Request{
			Config: &activity.Config{Currencies: map[string]string{"": currency}},
			Checks: []limiter.Check{{Key: limiter.Key{Namespace: namespace}}},
		})
	}
	must(c.t, node.Stop(c.t.Context()))
}

func username(name string) identity.Identity { return identity.Identity{Kind: "username", Value: name} }

// csvOf runs a command line, and returns the named columns of each row of its CSV, in order.
func csvOf(t *testing.T, line, stdin string, columns ...string) (lines []string) {
	t.Helper()
	exit, stdout, stderr := run(t, line+" --csv", stdin)
	rows, err := csv.NewReader(strings.NewReader(stdout)).ReadAll()
	if exit != 0 || err != nil {
		t.Fatalf("%s: exit %d, %v\n%s%s", line, exit, err, stdout, stderr)
	}
	for _, row := range rows[1:] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, row[slices.Index(rows[0], column)])
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	slices.Sort(lines)
	return lines
}

func TestBillingOnEachTopology(t *testing.T) {
	primary := redistest.New(t, redistest.Options{})
	sentinel := redistest.NewSentinel(t, primary.Port, redistest.Options{})
	cluster := redistest.Addrs(redistest.NewCluster(t, redistest.Options{}, false).Primaries)
	now := time.Now().UTC()
	lastMonth := now.AddDate(0, 0, -now.Day())
	const file = "consumers: [{username: alice}]\nplugins: [{name: rate-limiting-go, config: {namespace: shop, " +
		"limit: [100], window_size: [2592000], window_type: fixed, calendar: true}}]"

	bySentinel := " --sentinel-master " + redistest.SentinelMaster + " --redis redis://" + sentinel.Addr()
	for redis, opts := range map[string]redisconn.Options{
		" --cluster --redis redis://" + cluster[0]: {ClusterAddrs: cluster},
		bySentinel: {Addr: primary.Addr()},
	} {
		till := newTill(t, opts)
		till.charge(lastMonth, "shop", alice, 70, monthly)
		till.charge(lastMonth, "shop", username("gone"), 5, monthly)
		till.charge(now, "shop", alice, 30, monthly)
		till.charge(now, "shop", username("new"), 90, monthly)
		till.charge(now, "other", username("new"), 2,
			limiter.Window{Algorithm: limiter.SlidingLog, Size: time.Hour, Limit: 4})
		exit, stdout, stderr := run(t, "grant alice 50"+redis, "")
		if exit != 0 || !strings.Contains(stdout, "150 (50 granted)") {
			t.Errorf("grant: exit %d\n%s%s", exit, stdout, stderr)
		}

		for line, want := range map[string][]string{
			"usage --file -":            {"alice shop 150 30", "gone shop 100 0", "new other 4 2", "new shop 100 90"},
			"usage --file - --previous": {"alice shop 100 70", "gone shop 100 5"},
			"usage --file - --period " + lastMonth.Format("2006-01"): {"alice shop 100 70", "gone shop 100 5"},
			"usage --file - --period " + now.Format("2006-01"):       {"alice shop 150 30", "new shop 100 90"},
			"usage --file - alice":                                   {"alice shop 150 30"},
			"usage --window hour":                                    {"new other 4 2"},
			"usage --namespace none":                                 nil,
		} {
			if got := csvOf(t, line+redis, file, "client", "namespace", "limit", "used"); !slices.Equal(got, want) {
				t.Errorf("%s lists %q, want %q", line+redis, got, want)
			}
		}

		var result struct {
			Usage   []quota.Row
			Clients []quota.Standing
		}
		for _, line := range []string{"usage --previous --json", "top -n 2 --json"} {
			if _, stdout, stderr := run(t, line+redis, ""); json.Unmarshal([]byte(stdout), &result) != nil {
				t.Fatalf("%s prints %s%s", line, stdout, stderr)
			}
		}
		if len(result.Usage) != 2 || result.Usage[0].Start.Month() != lastMonth.Month() ||
			result.Usage[0].End.Month() != now.Month() {
			t.Errorf("last month's rows are %+v", result.Usage)
		}
		if top := result.Clients; len(top) != 2 || top[0].Percent != 90 || top[1].Percent != 50 {
			t.Errorf("the top two are %+v", top)
		}
	}
}

func TestACellIsNeverAFormula(t *testing.T) {
	server := redistest.New(t, redistest.Options{})
	till := newTill(t, redisconn.Options{Addr: server.Addr()})
	var want []string
	for name, cell := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "＝1": "'＝1",
		"\t=1": `\u0009=1`, "a\r\n=1": `a\u000d\u000a=1`, "a;=1": "a;'=1",
		`a;"=1`: `a;'"=1`, `a,"b"`: `a,"b"`, "o'neil-1": "o'neil-1",
	} {
		till.charge(time.Now(), name, username(name), 1, monthly)
		want = append(want, cell+" "+cell+" "+cell)
	}
	slices.Sort(want)
	got := csvOf(t, "usage --redis redis://"+server.Addr(), "", "client", "identity", "namespace")
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAGrantThatCouldMeanSeveralThingsChangesNothing(t *testing.T) {
	server := redistest.New(t, redistest.Options{})
	till, redis := newTill(t, redisconn.Options{Addr: server.Addr()}), " --redis redis://"+server.Addr()
	till.charge(time.Now(), "shop", alice, 1, monthly)
	till.charge(time.Now(), "bank", alice, 1, monthly)
	till.charge(time.Now(), "burst", alice, 1,
		limiter.Window{Algorithm: limiter.TokenBucket, Size: time.Hour, Limit: 1})
	for line, want := range map[string]string{
		"grant alice 5":                            "choose one with --namespace",
		"grant alice 5 --window day":               "found no such limit",
		"grant alice 5 --namespace burst":          "has no end",
		"grant bob 5":                              "found no such limit",
		"grant alice 0":                            "a whole number from 1",
		"grant alice":                              "a whole number from 1",
		"grant 5":                                  "name a client",
		"grant alice 5 --window 0":                 "give a window_size",
		"grant alice 5 --id=":                      "--id is empty",
		"grant alice 5 --namespace shop --id \x7f": "a grant's id is text",
		"grant alice 5 --revoke a":                 "give no amount",
		"grant alice 1.5":                          "a whole number from 1",
		"grant alice 5USD":                         "found no such limit",
		"ban alice":                                "say how long",
		"ban alice --for 0s":                       "from a second to a year",
		"ban alice --for 366d":                     "from a second to a year",
		"ban alice --for 5":                        "with its unit",
		"usage --period 2026-13":                   "a month such as",
		"usage --period=":                          "it is empty",
		"usage --period 2999-01":                   "has not begun",
		"top --by size":                            "rate, refusals or fullness",
		"top --by rate":                            "no running node reports",
	} {
		if exit, _, stderr := run(t, line+redis, ""); exit != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, %s", line, exit, stderr)
		}
	}
	if got := csvOf(t, "usage --window month"+redis, "", "limit"); !slices.Equal(got, []string{"100", "100"}) {
		t.Errorf("the limits are %q", got)
	}
}

func TestADamagedCounterIsSaidToBeMissing(t *testing.T) {
	server := redistest.New(t, redistest.Options{})
	till := newTill(t, redisconn.Options{Addr: server.Addr()})
	till.charge(time.Now(), "shop", alice, 1, monthly)
	key := server.Client().Keys(t.Context(), "rl:v1:{*").Val()[0]
	server.Client().HSet(t.Context(), key, "calendar:2592000", "torn")
	till.charge(time.Now(), "shop", username("bob"), 1, monthly)
	for _, line := range []string{"usage --csv", "top", "inspect alice"} {
		exit, stdout, stderr := run(t, line+" --redis redis://"+server.Addr(), "")
		if exit != 2 || !strings.Contains(stdout+stderr, "damaged") {
			t.Errorf("%s: exit %d\n%s%s", line, exit, stdout, stderr)
		}
	}
}

func TestANameNeverActsOnATerminal(t *testing.T) {
	server := redistest.New(t, redistest.Options{})
	const name = "a\x1b[2J\u009b\u202e"
	newTill(t, redisconn.Options{Addr: server.Addr()}).charge(time.Now(), name, username(name), 1, monthly)
	for _, line := range []string{
		"usage", "usage --csv", "usage --json", "top", "grant NAME 1 --id \u202e",
		"inspect NAME", "inspect NAME --json",
		"ban NAME --for 1h", "bans", "unban NAME", "unban NAME", "reset NAME",
	} {
		_, stdout, stderr := run(t, strings.Replace(line, "NAME", name, 1)+" --redis redis://"+server.Addr(), "")
		printed := stdout + stderr
		if strings.ContainsAny(printed, "\x1b\u009b\u202e") || !strings.Contains(printed, `a\u001b[2J\u009b\u202e`) {
			t.Errorf("%s prints %q", line, printed)
		}
	}
}
