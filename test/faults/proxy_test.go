package faults

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestBehindAProxyThatRefusesTheHandshake(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{Password: "secret"}))
	proxy.Refuse("hello", "client", "select", "script", "command")
	expectProxyWorks(t, proxy.Addr())
}

func TestBehindTwemproxy(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("nutcracker")
	if err != nil {
		t.Skip("needs twemproxy's nutcracker on PATH")
	}
	addr := fmt.Sprint("127.0.0.1:", redistest.FreePort())
	config := fmt.Sprintf(
		"limits:\n  listen: %s\n  redis: true\n  redis_auth: secret\n  hash_tag: \"{}\"\n  hash: murmur\n  servers:\n",
		addr,
	)
	var shards []*redistest.Server
	for i := range 2 {
		shards = append(shards, redistest.New(t, redistest.Options{Password: "secret"}))
		config += fmt.Sprintf("    - %s:1 shard%d\n", shards[i].Addr(), i)
	}
	file := filepath.Join(t.TempDir(), "nutcracker.yml")
	must(t, os.WriteFile(file, []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), program, "-c", file, "-a", "127.0.0.1", "-s",
		fmt.Sprint(redistest.FreePort()))
	redistest.DieWithParent(cmd)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed

	expectProxyWorks(t, addr)
	for i, shard := range shards {
		if shard.Client().DBSize(t.Context()).Val() == 0 {
			t.Errorf("shard %d got no key", i)
		}
	}
}

func expectProxyWorks(t *testing.T, addr string) {
	d := single(addr).patient()
	d.Proxied = true
	d.Password = "secret"
	d.Database = 2
	defer d.expectOperatorWorks(t)
	redis := ", fault_tolerant: false" + d.fields()
	gw := gatewaytest.Load(t, api(
		"rules",
		daily(3)+withTeamRule(2)+redis,
		"log",
		daily(3)+", window_type: sliding_log"+redis,
		"credit",
		daily(plenty)+batched+redis,
	))
	gw.Eventually("the proxy listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})

	for range scaled(4, 12) { // with their teams, enough identities to meet each server behind the proxy
		c := newClient()
		gw.ExpectAdmitted(2, "/rules", c.header(), "Team: first-"+string(c))
		gw.ExpectAdmitted(1, "/rules", c.header(), "Team: second-"+string(c))
		gw.ExpectAdmitted(3, "/log", c.header())
	}
	warmUp(gw, "credit", batched)
	c := newClient()
	expectTally(t, gw.Flood(50, 10, harness.Request{Path: "/credit", Headers: []string{c.header()}}),
		harness.Tally{200: 50})
	gw.Eventually("every hit has reached Redis", func() bool { return gw.Metric("rate_limiting_unsynced_hits") == 0 })
	gw.Load(api("credit", daily(plenty)+synchronous+redis))
	gw.Get("/credit", c.header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", plenty-51))
}
