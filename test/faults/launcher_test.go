package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// strictly makes a request that the server has not seen fail, so that none can pass unchecked in silence.
const strictly = ", fault_tolerant: false"

// rarelySynced leaves hits in the server's memory for much longer than a test runs.
const rarelySynced = ", strategy: redis, sync_rate: 600"

// startLaunched starts a node whose bridge runs the server.
func startLaunched(t *testing.T, opts harness.Options) (*gatewaytest.Gateway, *harness.Node) {
	t.Helper()
	opts.Launched = true
	opts.TrustedIPs = "127.0.0.1"
	gw := gatewaytest.Start(t, opts)
	gw.Must(gw.Nodes[0].Limiter.AwaitLaunch())
	return gw, gw.Nodes[0]
}

// replaceBinary installs content as the named server of the stack, as a package manager would.
func replaceBinary(t *testing.T, gw *gatewaytest.Gateway, name string, content []byte) {
	t.Helper()
	path := filepath.Join(gw.Dir, name)
	must(t, os.WriteFile(path+".new", content, 0o755))
	must(t, os.Rename(path+".new", path))
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

var ourErrors = regexp.MustCompile(`(?m)^.*\[(?:error|crit|alert)\].*(?:rate-limiting-go|backpressure-go).*$`)

// leaveUnsynced sends requests to a route until the server holds hits that Redis lacks, and returns how many.
func leaveUnsynced(gw *gatewaytest.Gateway, route string, c client) (sent int) {
	gw.Eventually("the server holds hits", func() bool {
		for range 10 {
			gw.Get("/"+route, c.header()).Expect(200)
			sent++
		}
		return gw.Metric("rate_limiting_unsynced_hits") >= 10
	})
	return sent
}

func TestALaunchedServerUnderLoad(t *testing.T) {
	t.Parallel()
	gw, node := startLaunched(t, harness.Options{Workers: 4, Redis: true, Config: api(
		"local", daily(plenty)+local+strictly,
		"batched", daily(plenty)+rarelySynced+strictly+patientRedis,
		"unused", daily(plenty)+rarelySynced+strictly+patientRedis, // so no ended server still counts as its node
		"synchronous", daily(plenty)+synchronous+patientRedis,
	)})
	server := node.Limiter
	ledger := single(gw.RedisAddr).ledger(t)
	busyClients := func() []client { return []client{newClient(), newClient(), newClient(), newClient()} }

	gw.Run(t, "outlives reloads with its local counts", func(t *testing.T, gw *gatewaytest.Gateway) {
		c := newClient()
		pid := server.PID()
		load := startTraffic(t, gw, "local", c, c, c, c)
		for range 3 {
			must(t, node.Reload())
			load.await(50)
		}
		sent := load.expectAllPassed()[c]
		gw.Get("/local", c.header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", plenty-sent-1))
		if lines := ourErrors.FindAllString(gw.KongLog(), -1); lines != nil {
			t.Errorf("Kong has logged %q", lines)
		}
		if server.PID() != pid {
			t.Errorf("the server was %d and is %d", pid, server.PID())
		}
	})

	gw.Run(t, "hands over to a new binary with no gap", func(t *testing.T, gw *gatewaytest.Gateway) {
		load := startTraffic(t, gw, "batched", busyClients()...)
		load.await(200)
		old := server.PID()
		replaceBinary(t, gw, server.Name, append(readFile(t, server.Path), "another build"...))
		must(t, node.Reload())
		must(t, server.AwaitSuccessor(old))
		load.await(200)
		admitted := load.expectAllPassed()

		old = server.PID()
		must(t, server.Stop()) // for its flush
		must(t, server.AwaitSuccessor(old))
		for c, want := range admitted {
			if got := used(t, ledger, "batched", c); got != want {
				t.Errorf("Redis holds %d of the %d requests of %s", got, want, c)
			}
		}
	})

	gw.Run(t, "is replaced when killed", func(t *testing.T, gw *gatewaytest.Gateway) {
		clients := busyClients()
		load := startTraffic(t, gw, "synchronous", clients...)
		old := server.PID()
		killedAt := time.Now()
		server.Kill()
		gw.Eventually("a new server listens", func() bool { return server.PID() != 0 && server.PID() != old })
		t.Log("a new server was listening after", time.Since(killedAt))
		load.await(100)
		for c, sent := range load.expectAllPassed() {
			const inFlight = 1 // each client has one request open at a time
			if got := used(t, ledger, "synchronous", c); got < sent-inFlight || got > sent+inFlight {
				t.Errorf("Redis holds %d of the %d requests of %s", got, sent, c)
			}
		}
	})

	gw.Run(t, "is replaced when frozen, and loses no count", func(t *testing.T, gw *gatewaytest.Gateway) {
		c := newClient()
		sent := leaveUnsynced(gw, "unused", c)
		load := startTraffic(t, gw, "synchronous", busyClients()...)
		old := server.PID()
		must(t, server.Freeze())
		must(t, server.AwaitSuccessor(old))
		load.await(100)
		load.expectAllPassed()
		if got := used(t, ledger, "unused", c); got != sent {
			t.Errorf("Redis holds %d of %d", got, sent)
		}
		gw.Eventually("Kong's log says so", func() bool {
			return strings.Contains(gw.KongLog(), fmt.Sprintf("the server (pid %d) was frozen", old))
		})
		gw.Get("/local", newClient().header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", plenty-1))
	})

	gw.Run(t, "has its crash logged, even with no traffic", func(t *testing.T, gw *gatewaytest.Gateway) {
		old := server.PID()
		must(t, syscall.Kill(old, syscall.SIGABRT))
		must(t, server.AwaitSuccessor(old))
		gw.Eventually("Kong's log says so", func() bool {
			return strings.Contains(gw.KongLog(), "an earlier server ended with: SIGABRT")
		})
	})

	gw.Run(t, "has its losses logged by its successor", func(t *testing.T, gw *gatewaytest.Gateway) {
		gw.Redis.Kill()
		leaveUnsynced(gw, "synchronous", newClient())
		replaceBinary(t, gw, server.Name, append(readFile(t, server.Path), "a third build"...))
		must(t, node.Reload())
		lost := regexp.MustCompile(`an earlier server ended with: .*hits.*`)
		gw.Eventually("Kong's log says so", func() bool { return lost.MatchString(gw.KongLog()) })
	})
}

func TestWhenKongStopsRedisHasEveryHitAndNoProcessIsLeft(t *testing.T) {
	t.Parallel()
	signal := func(s syscall.Signal) func(*harness.Node) error {
		return func(n *harness.Node) error { return n.StopWith(s) }
	}
	for name, way := range map[string]struct {
		stop      func(*harness.Node) error
		contained bool
	}{
		"kong quit with a frozen server": {stop: func(n *harness.Node) error {
			return errors.Join(n.Limiter.Freeze(), n.Quit())
		}},
		"kong quit":                {stop: (*harness.Node).Quit},
		"docker stop":              {stop: signal(syscall.SIGQUIT), contained: true},
		"docker stop with SIGTERM": {stop: signal(syscall.SIGTERM), contained: true},
	} {
		t.Run(name, func(t *testing.T) {
			if way.contained && exec.Command("unshare", "--pid", "--fork", "true").Run() != nil {
				t.Skip("needs the right to make a namespace of processes")
			}
			gw, node := startLaunched(t, harness.Options{
				Workers: 4, Redis: true, Config: api("a", daily(plenty)+rarelySynced+strictly+patientRedis),
				Adjust: func(_ int, n *harness.Node) { n.Contained = way.contained },
			})
			load := startTraffic(t, gw, "a", newClient(), newClient(), newClient(), newClient())
			load.await(200)
			admitted := load.expectAllPassed()
			if gw.Metric("rate_limiting_unsynced_hits") == 0 {
				t.Fatal("the server holds no hit that it could lose")
			}

			must(t, way.stop(node))
			ledger := single(gw.RedisAddr).ledger(t)
			for c, want := range admitted {
				if got := used(t, ledger, "a", c); got != want {
					t.Errorf("Redis holds %d of the %d requests of %s", got, want, c)
				}
			}
			gw.Eventually("no process is left", func() bool { return len(node.Limiter.LaunchedPIDs()) == 0 })
			lines := ourErrors.FindAllString(gw.KongLog(), -1)
			if lines != nil && !strings.Contains(name, "frozen") {
				t.Errorf("Kong has logged %q", lines)
			}
		})
	}
}

func TestALaunchedServerGetsItsSettingsAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	const secret, kongsSecret = "s3cret-of-redis", "s3cret-of-kong"
	const withBackpressure = `
      - {name: b, paths: [/b], plugins: [{name: backpressure-go, config: {max_concurrent: 5, strategy: local}}]}`
	config := api("a", daily(5)+patientRedis)
	gw, node := startLaunched(t, harness.Options{
		Redis: true, Backpressure: true, Config: config, ServerFlags: []string{"-key-prefix", "staging"},
		Adjust: func(_ int, n *harness.Node) {
			url := strings.Replace(n.Limiter.Env[0], "redis://", "redis://default:"+secret+"@", 1)
			n.Settings = []string{url, "KONG_PG_PASSWORD=" + kongsSecret}
		},
	})
	c := newClient()
	gw.ExpectAdmitted(5, "/a", c.header())
	key := "staging" + strings.TrimPrefix(c.redisKey("a"), "rl")
	if found, err := gw.Redis.Client().Exists(t.Context(), key).Result(); found != 1 {
		t.Errorf("Redis lacks %s (%v)", key, err)
	}

	process := fmt.Sprint("/proc/", node.Limiter.PID())
	if command := string(readFile(t, process+"/cmdline")); strings.Contains(command, secret) {
		t.Errorf("the command line is %q", command)
	}
	if strings.Contains(string(readFile(t, process+"/environ")), kongsSecret) {
		t.Error("the server has been given Kong's own secret")
	}
	must(t, filepath.WalkDir(node.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(string(readFile(t, path)), secret) {
			t.Errorf("%s holds the password", path)
		}
		return nil // the launcher's own files come and go
	}))
	descriptors, err := filepath.Glob(process + "/fd/*")
	must(t, err)
	for _, descriptor := range descriptors {
		file, _ := os.Readlink(descriptor) // it may have been closed meanwhile
		if strings.HasPrefix(file, node.Dir) && !strings.HasPrefix(file, string(node.Limiter.LaunchDir())) {
			t.Errorf("the server has inherited Kong's %s", file)
		}
	}

	if pids := node.Backpressure.LaunchedPIDs(); pids != nil {
		t.Errorf("backpressure-go runs as %v, though no config uses it", pids)
	}
	gw.Load(config + withBackpressure)
	gw.Must(node.Backpressure.AwaitLaunch())
	gw.Get("/b").Expect(200)
	if got := gw.Metric("backpressure_decisions_total"); got != 1 {
		t.Errorf("backpressure-go has seen %v requests, want 1", got)
	}

	gw.Redis.Kill()
	gw.Get("/a", newClient().header()).Expect(200)
	gw.Eventually("the server's log line reaches Kong's", func() bool {
		return strings.Contains(gw.KongLog(), "Redis is unavailable")
	})
}

func TestABrokenInstallationIsOneClearLineAndAReloadMendsIt(t *testing.T) {
	t.Parallel()
	gw, node := startLaunched(t, harness.Options{
		Workers: 4, Backpressure: true, Config: api("a", daily(2)+local),
		Adjust: func(_ int, n *harness.Node) { n.User = harness.OrdinaryUser() },
	})
	server := node.Limiter
	binary := filepath.Join(gw.Dir, server.Name)
	dir := string(server.LaunchDir())

	for _, fault := range []struct {
		cause func()
		line  string
	}{
		{func() { must(t, os.Remove(binary)) }, "the server's binary is missing (" + binary},
		{func() { replaceBinary(t, gw, server.Name, readFile(t, node.Backpressure.Path)) },
			binary + " is backpressure-go 0.3.0, and the bridge needs rate-limiting-go 0.3.0"},
		{func() { replaceBinary(t, gw, server.Name, []byte("\x7fELF for another machine")) },
			binary + " is not rate-limiting-go 0.3.0 for this machine"},
		{func() { must(t, os.Chmod(dir, 0o500)) }, "cannot write to the directory " + dir + ": permission denied"},
	} {
		must(t, node.Quit())
		gw.Eventually("the server has ended", func() bool { return len(server.LaunchedPIDs()) == 0 })
		before := len(node.Log())
		fault.cause()
		must(t, node.Start())
		expectTally(t, gw.Send(20, "/a", newClient().header()), harness.Tally{200: 20})
		lines := ourErrors.FindAllString(node.Log()[before:], -1)
		if len(lines) != 1 || !strings.Contains(lines[0], fault.line) {
			t.Errorf("want one line with %q, got %q", fault.line, lines)
		}
		replaceBinary(t, gw, server.Name, readFile(t, server.Path))
		must(t, os.Chmod(dir, 0o700))
	}

	must(t, node.Reload())
	must(t, server.AwaitLaunch())
	gw.ExpectAdmitted(2, "/a", newClient().header())
}

func TestABinaryThatOnlyRootMayRunIsNamedOnce(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	gw, node := startLaunched(t, harness.Options{Workers: 1, Config: api("a", daily(2)+local)})
	binary := filepath.Join(gw.Dir, node.Limiter.Name)
	replaceBinary(t, gw, node.Limiter.Name, readFile(t, node.Limiter.Path))
	must(t, os.Chmod(binary, 0o700))
	node.Limiter.Kill()
	gw.Eventually("the bridge has given up", func() bool { return strings.Contains(gw.KongLog(), "is unavailable") })
	gw.Get("/a").Expect(200, "RateLimit-Remaining:") // it has waited through several launches
	if n := strings.Count(gw.KongLog(), binary+": Permission denied"); n != 1 {
		t.Errorf("the reason was logged %d times", n)
	}
}

func TestAServerThatKeepsDyingIsStartedLessAndLessOften(t *testing.T) {
	t.Parallel()
	gw, node := startLaunched(t, harness.Options{Workers: 4, Config: api("a", daily(2)+local)})
	launches := filepath.Join(gw.Dir, "launches")
	replaceBinary(t, gw, "rate-limiting-go", []byte("#!/bin/sh\necho >>"+launches+"\necho out of order\nexit 1\n"))
	killedAt := time.Now()
	node.Limiter.Kill()

	// The first four come at once, and pauses of 0.25, 0.5 and 1 s stand before the next three.
	gw.Eventually("there have been seven launches", func() bool {
		lines, _ := os.ReadFile(launches) // missing before the first
		return len(lines) >= 7
	})
	if took := time.Since(killedAt); took < 1750*time.Millisecond {
		t.Errorf("seven launches in %v", took)
	}
	if n := strings.Count(gw.KongLog(), "out of order"); n != 1 {
		t.Errorf("the reason was logged %d times", n)
	}

	replaceBinary(t, gw, "rate-limiting-go", readFile(t, node.Limiter.Path))
	must(t, node.Limiter.AwaitLaunch())
}
