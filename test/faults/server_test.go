package faults

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// Kong/go-pdk#151
func TestAServerIsReadyWithoutRedis(t *testing.T) {
	t.Parallel()
	// Had the server waited for this Redis, it would have done so for an hour.
	gw := gatewaytest.Load(t, api("slow", daily(3)+", redis: {timeout: 3600000}", "a", daily(3))).On(0)
	server := gw.Nodes[0].Limiter
	gw.Must(gw.Redis.Stall())
	gw.Must(server.Restart())
	ready, err := http.Get("http://" + server.MetricsAddr + "/readyz")
	gw.Must(err)
	ready.Body.Close()
	if ready.StatusCode != http.StatusOK {
		t.Errorf("/readyz: %s", ready.Status)
	}

	gw.Redis.Kill()
	gw.Must(server.Restart())
	gw.ExpectAdmitted(3, "/a")
}

func TestAServerThatCannotStartLeavesTheSocketToTheRunningOne(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("a", daily(3))).On(0)
	server := gw.Nodes[0].Limiter
	before, err := os.Stat(server.Socket)
	gw.Must(err)
	out, err := exec.CommandContext(t.Context(), server.Path, "-socket", server.Socket, "-metrics-listen", "9542").
		CombinedOutput()
	if err == nil || !strings.Contains(string(out), "-metrics-listen") {
		t.Errorf("an address without a host: %v: %s", err, out)
	}
	if after, err := os.Stat(server.Socket); err != nil || !os.SameFile(before, after) {
		t.Errorf("the socket was replaced: %v", err)
	}
	gw.ExpectAdmitted(3, "/a")
}

// Kong/kong#6904
func TestSIGTERMFlushesAndEndsTheServerInTime(t *testing.T) {
	t.Parallel()
	const mode = ", sync_rate: 2"
	for _, stalled := range []bool{false, true} {
		t.Run(fmt.Sprint("Redis stalled ", stalled), func(t *testing.T) {
			t.Parallel()
			gw := gatewaytest.Load(t, api("a", daily(plenty)+mode+patientRedis)).On(0)
			warmUp(gw, "a", mode)
			c, sent := newClient(), 0
			gw.Eventually("the node holds unsynced hits", func() bool {
				sent += gw.Flood(5, 5, harness.Request{Path: "/a", Headers: []string{c.header()}})[200]
				return gw.Metric("rate_limiting_unsynced_hits") > 0
			})
			if stalled {
				gw.Must(gw.Redis.Stall())
				sent += gw.Send(5, "/a", c.header())[200]
			}

			start := time.Now()
			gw.Must(gw.Nodes[0].Limiter.Stop())
			took := time.Since(start)
			t.Log("exited after", took)
			if took > 3500*time.Millisecond {
				t.Error("want 1.5 s for the counts, 0.5 s for the last report, and no wait for Redis's timeout")
			}

			gw.Must(gw.Redis.Resume())
			got := used(t, single(gw.RedisAddr).ledger(t), "a", c)
			if got > sent || !stalled && got < sent {
				t.Errorf("Redis holds %d of %d hits", got, sent)
			}
			if told := strings.Contains(gw.ServerLog(), "have not reached Redis"); told != stalled {
				t.Errorf("the log tells of unflushed hits: %v", told)
			}
		})
	}
}

// Kong/kong#8370
func TestRoutesKeepTheirOwnLimitsAfterARestart(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("low", daily(5)+local, "high", daily(500)+local)).On(0)
	limits := map[string]string{"/low": "5", "/high": "500"}
	for _, order := range [][]string{{"/low", "/high"}, {"/high", "/low"}, {"/low", "/high"}} {
		for _, path := range order {
			for range scaled(2, 20) { // enough to meet every worker
				gw.Get(path, newClient().header()).Expect(200, "RateLimit-Limit: "+limits[path])
			}
		}
		gw.Must(gw.Nodes[0].Limiter.Restart())
	}
}

func TestKongAnswers500OnlyWhileTheServerIsDown(t *testing.T) {
	gatewaytest.NeedPDK(t)
	t.Parallel()
	gw := gatewaytest.Load(t, api("shared", daily(5), "own", daily(5)+local)).On(0)
	gw.Send(2, "/shared")
	gw.Send(2, "/own")
	gw.Nodes[0].Limiter.Kill()
	gw.Get("/shared").Expect(500)

	gw.Must(gw.Nodes[0].Limiter.Start())
	gw.ExpectAdmitted(3, "/shared")
	gw.ExpectAdmitted(5, "/own")
}

func TestReplacingTheServerFailsNoRequest(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("a", daily(plenty)+patientRedis)).On(0)
	c := newClient()
	load := startTrafficWithPause(t, gw, 0, "a", slices.Repeat([]client{c}, scaled(8, 32))...)
	for range scaled(3, 10) {
		gw.Must(gw.Nodes[0].Limiter.Replace())
		load.await(100)
	}
	single(gw.RedisAddr).expectCounts(t, gw, "a", load.expectAllPassed())
}

func TestRestartingTheServerUnderLoadLeavesNoWorkerStuck(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("a", daily(plenty)+local)).On(0)
	load := startTrafficWithPause(t, gw, 0, "a", slices.Repeat([]client{newClient()}, scaled(8, 32))...)
	for range scaled(3, 20) {
		gw.Must(gw.Nodes[0].Limiter.Stop())
		gw.Must(gw.Nodes[0].Limiter.Start())
		load.await(100)
	}
	load.stop()
	for _, symptom := range []string{"broken pipe", "Could not claim instance_id"} {
		if n := strings.Count(gw.KongLog(), symptom); n > 0 {
			t.Errorf("Kong's log has %q %d times", symptom, n)
		}
	}
}

// Kong/kong#12363
func TestAPanicFailsOnlyItsOwnRequest(t *testing.T) {
	t.Parallel()
	path, err := harness.Build("test/faults/panicky")
	must(t, err)
	gw := gatewaytest.Start(t, harness.Options{
		Plugins: []harness.Plugin{{Name: "panicky", Path: path, Flags: []string{"-socket-mode", "0666"}}},
		Config:  strings.ReplaceAll(api("panic", daily(5), "sound", daily(30)), "rate-limiting-go", "panicky"),
	})
	// Counts are in the server's memory, so they also show that it is the same process throughout.
	for i := range 20 {
		gw.Get("/panic").Expect(500)
		gw.Get("/sound").Expect(200, fmt.Sprint("RateLimit-Remaining: ", 29-i))
	}
	expectTally(t, gw.Flood(60, 20, harness.Request{Path: "/panic"}), harness.Tally{500: 60})
	gw.ExpectAdmitted(10, "/sound")
	if n := strings.Count(gw.KongLog(), "a bug in the handler"); n < 1 || n > 10 {
		t.Errorf("Kong's log shows the panic %d times, want a few", n)
	}
}

// Kong/kong#11173
func TestReconfiguringWithRedisStalledFailsNoRequest(t *testing.T) {
	t.Parallel()
	redis := redistest.New(t, redistest.Options{})
	config := func(edit int) string {
		d := single(redis.Addr())
		d.ReadTimeout = time.Duration(300+edit%4) * time.Millisecond // other settings make another client
		return api("a", daily(plenty+edit)+d.fields())
	}
	gw := gatewaytest.Load(t, config(0))
	load := startTraffic(t, gw, "a", newClient(), newClient())
	gw.Must(redis.Stall())
	const edits = 15
	pace(edits, 200*time.Millisecond, func(i int) { gw.Load(config(i + 1)) })
	load.await(20)
	load.expectAllPassed()
	gw.Get("/a").Expect(200, fmt.Sprint("RateLimit-Limit: ", plenty+edits))
}
