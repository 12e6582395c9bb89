package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// documentedUser returns the line of redis.conf that docs/redis.md gives for a user.
func documentedUser(t *testing.T, name string) string {
	line := regexp.MustCompile(`(?m)^user ` + name + ` on [^\r\n]*`).FindString(gatewaytest.File(t, "docs/redis.md"))
	if line == "" {
		t.Fatal("docs/redis.md has no ACL for ", name)
	}
	return strings.Replace(line, "PASSWORD", passwordOf(name), 1)
}

func passwordOf(user string) string { return user + "-secret" }

// as returns d with the logins of docs/redis.md.
func (d deployment) as(user string) deployment {
	d.Username = user
	d.Password = passwordOf(user)
	if d.SentinelAddrs != nil {
		d.SentinelUsername = "discovery"
		d.SentinelPassword = passwordOf("discovery")
	}
	return d
}

func TestTheDocumentedACLsAreEnoughAndNoMore(t *testing.T) {
	t.Parallel()
	data := redistest.Options{Password: "admin", Config: []string{
		"appendonly yes", // or doctor warns
		documentedUser(t, "limiter"), documentedUser(t, "backpressure"), documentedUser(t, "operator"),
	}}
	// LREM refunds a log's entry. Outside a Cluster that takes a lost reply.
	ofClusters := []string{"cluster|slots", "cluster|info", "asking", "lrem"}

	t.Run("single", func(t *testing.T) {
		t.Parallel()
		server := redistest.New(t, data)
		aclTrial{t: t, d: single(server.Addr()), servers: []*redistest.Server{server}, needless: ofClusters}.run()
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		server := redistest.New(t, data)
		sentinel := redistest.NewSentinel(t, server.Port, redistest.Options{Password: "admin", Config: []string{
			documentedUser(t, "discovery"), "sentinel auth-pass " + redistest.SentinelMaster + " admin",
		}})
		aclTrial{t: t, d: sentinels(sentinel), servers: []*redistest.Server{server}, needless: ofClusters}.run()
		expectNothingDenied(t, sentinel) // it keeps no statistics of what is used
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.NewCluster(t, data, false)
		aclTrial{
			t:        t,
			d:        clustered(cluster),
			servers:  cluster.Primaries,
			cluster:  cluster,
			needless: []string{"select"},
		}.run()
	})
}

// An aclTrial has each documented user do all that it is meant to.
type aclTrial struct {
	t        *testing.T
	d        deployment
	servers  []*redistest.Server
	cluster  *redistest.Cluster // or nil
	needless []string           // commands that only another topology needs

	client, mover client // the first has a counter of each algorithm, and the second has one key
}

var algorithms = []string{"sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket"}

func (a aclTrial) run() {
	t := a.t
	a.d.Database = 1
	gw := gatewaytest.Start(t, harness.Options{Nodes: 2, Backpressure: true, TrustedIPs: "127.0.0.1"})
	a.client = newClient()
	a.mover = newClient()
	for _, user := range []struct {
		name string
		work func(*gatewaytest.Gateway, deployment)
	}{{"limiter", a.limit}, {"backpressure", a.holdPermits}, {"operator", a.operate}} {
		for _, s := range a.servers {
			must(t, s.Client().ConfigResetStat(t.Context()).Err())
			must(t, s.Client().ScriptFlush(t.Context()).Err())
		}
		user.work(gw, a.d.as(user.name).patient())
		expectNothingDenied(t, a.servers...)
		expectAllUsed(t, user.name, a.needless, a.servers...)
	}
}

// find returns a key that matches the pattern, and the administrator's connection to it.
func (a aclTrial) find(pattern string) (*redis.Client, string) {
	for _, s := range a.servers {
		opts := &redis.Options{Addr: s.Addr(), Password: s.Client().Options().Password}
		if a.cluster == nil {
			opts.DB = a.d.Database
		}
		admin := redis.NewClient(opts)
		a.t.Cleanup(func() { admin.Close() })
		if keys := admin.Keys(a.t.Context(), pattern).Val(); len(keys) > 0 {
			return admin, keys[0]
		}
	}
	a.t.Fatal("no key matches ", pattern)
	return nil, ""
}

// whileMoving calls do in each state of a Cluster that moves the slot of a key, or else once.
func (a aclTrial) whileMoving(key string, do func()) {
	if a.cluster != nil {
		from := a.cluster.Shard(a.t, key)
		slot, to := a.cluster.Slot(a.t, key), (from+1)%len(a.cluster.Primaries)
		a.cluster.Move(a.t, slot, from, to, do)
		a.cluster.Move(a.t, slot, to, from, func() {})
	}
	do()
}

func (a aclTrial) limit(gw *gatewaytest.Gateway, d deployment) {
	strict := ", fault_tolerant: false" + d.fields()
	config := []string{
		"credit", daily(plenty) + batched + strict, "moving", daily(plenty) + strict,
		"banning", daily(1) + ", ban_seconds: 60" + strict,
		"brief", "limit: [99], window_size: [2], identifier: ip, window_type: sliding_log" + strict,
	}
	for _, algorithm := range algorithms {
		config = append(config, algorithm, daily(2)+withTeamRule(1)+", window_type: "+algorithm+strict)
	}
	gw.Load(api(config...))
	warmUp(gw, "credit", batched)
	for _, algorithm := range algorithms {
		gw.ExpectAdmitted(1, "/"+algorithm, a.client.header(), "Team: first") // with a refund, on a Cluster
	}
	a.whileMoving(a.mover.hashTag(), func() { gw.Get("/moving", a.mover.header()).Expect(200) })
	gw.ExpectAdmitted(1, "/banning", newClient().header()) // the ban is an event
	a.awaitTidying(gw, "/brief", "ltrim", "hdel", "xadd")
	for _, node := range gw.Nodes {
		node.Limiter.Kill() // or its heartbeats would count as the next user's
	}
}

func (a aclTrial) holdPermits(gw *gatewaytest.Gateway, d deployment) {
	fields := "max_concurrent: 50, max_rate: 1000, latency_target: 60000, max_hold: 1000" + d.fields()
	gw.Load(strings.ReplaceAll(api("permits", fields), "rate-limiting-go", "backpressure-go"))
	gw.Get("/permits").Expect(200)
	_, key := a.find("*:permits1:*:state")
	gw.Eventually("a call has followed its keys", func() bool { // one that finds them apart is not redirected
		a.whileMoving(key, func() { gw.Get("/permits").Expect(200) })
		return a.cluster == nil || commandsRun(a.t, a.servers)("asking")
	})
	a.awaitTidying(gw, "/permits", "hdel")
	for _, node := range gw.Nodes {
		node.Backpressure.Kill()
	}
}

func (a aclTrial) operate(gw *gatewaytest.Gateway, d deployment) {
	t := a.t
	program, err := harness.Build("cmd/ratelimitctl")
	must(t, err)
	config := []string{"moving", daily(plenty) + d.fields()}
	for _, algorithm := range algorithms {
		config = append(config, algorithm, daily(2)+", window_type: "+algorithm+d.fields())
	}
	file := filepath.Join(t.TempDir(), "kong.yml")
	must(t, os.WriteFile(file, []byte("_format_version: '3.0'\n"+api(config...)), 0o600))
	ratelimitctl := func(args ...string) {
		t.Helper()
		out, err := exec.Command(program, append(args, "--file", file)...).CombinedOutput()
		if err != nil {
			t.Fatalf("ratelimitctl %s: %v\n%s", args, err, out)
		}
	}

	ratelimitctl("doctor", "--only", "redis", "--strict")
	a.whileMoving(a.mover.hashTag(), func() {
		ratelimitctl("inspect", "--ip", string(a.mover), "--namespace", "moving")
	})
	admin, log := a.find("*" + string(a.client) + "}*:sliding_log:86400")
	must(t, admin.LPush(t.Context(), log, 1).Err()) // an entry from long ago, which reading the log removes
	ratelimitctl("reset", "--ip", string(a.client))
	for _, algorithm := range algorithms {
		if got := used(t, d.ledger(t), algorithm, a.client); got != 0 {
			t.Errorf("/%s holds %d after a reset", algorithm, got)
		}
	}
	a.serve(gw, program, file)
}

// serve runs the console until it has listed the events, and has dealt with them for its webhook.
func (a aclTrial) serve(gw *gatewaytest.Gateway, program, file string) {
	address := fmt.Sprint("127.0.0.1:", redistest.FreePort())
	cmd := exec.Command(program, "serve", "--file", file, "--listen", address, "--webhook", "http://"+gw.UpstreamAddr)
	cmd.Env = []string{"RATE_LIMITING_API_TOKEN=token", "RATE_LIMITING_WEBHOOK_SECRET=whsec_c2VjcmV0"}
	redistest.DieWithParent(cmd)
	must(a.t, cmd.Start())
	defer func() {
		must(a.t, cmd.Process.Signal(os.Interrupt))
		must(a.t, cmd.Wait())
	}()
	console := harness.Node{URL: "http://" + address}
	headers := []string{"Authorization: Bearer token"}
	gw.Eventually("the events are listed", func() bool { return console.Get("/v1/events", headers...).Status == 200 })
	console.Do(harness.Request{Method: "POST", Path: "/v1/clients/ip=" + string(a.mover) + "/reset", Headers: headers})
	gw.Eventually("an event is acknowledged", func() bool { return commandsRun(a.t, a.servers)("xack") })
}

// awaitTidying has one node leave something in a key, which the other keeps alive until Redis has
// run the commands that remove what has expired.
func (a aclTrial) awaitTidying(gw *gatewaytest.Gateway, path string, commands ...string) {
	gw.On(1).Get(path).Expect(200)
	gw.Eventually(fmt.Sprint("Redis runs ", commands), func() bool {
		time.Sleep(200 * time.Millisecond)
		gw.On(0).Get(path).Expect(200)
		ran := commandsRun(a.t, a.servers)
		return !slices.ContainsFunc(commands, func(command string) bool { return !ran(command) })
	})
}

func commandsRun(t *testing.T, servers []*redistest.Server) func(command string) bool {
	var stats string
	for _, s := range servers {
		stats += s.Client().Info(t.Context(), "commandstats").Val()
	}
	return func(command string) bool { return strings.Contains(stats, fmt.Sprintf("cmdstat_%s:", command)) }
}

func expectAllUsed(t *testing.T, user string, except []string, servers ...*redistest.Server) {
	t.Helper()
	ran := commandsRun(t, servers)
	for word := range strings.FieldsSeq(documentedUser(t, user)) {
		if command, ok := strings.CutPrefix(word, "+"); ok && !ran(command) && !slices.Contains(except, command) {
			t.Errorf("%s is granted %s and never uses it", user, command)
		}
	}
}

func expectNothingDenied(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, s := range servers {
		denials, err := s.Client().ACLLog(t.Context(), 100).Result()
		must(t, err)
		for _, denial := range denials {
			if denial.Username != "default" {
				t.Errorf("%s was denied the %s %s", denial.Username, denial.Reason, denial.Object)
			}
		}
	}
}
