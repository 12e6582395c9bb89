package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

// A rig is the processes that serve one heat of a scenario. Each heat gets new ones, since two Kongs with the
// same config differ in speed for as long as they run.
type rig struct {
	scenario    scenario
	contestants []contestant

	kongs    map[limiter]*kong             // one each, so that LuaJIT compiles for that limiter alone
	redis    map[limiter]*redistest.Server // one each, so that none is charged for another's background calls
	upstream upstream
	script   string // the path of load.lua
	bodyFile string // the path of what it posts
	plans    string // see readPlans
	runs     int    // of wrk, so far
}

// A kong is a stack of one node.
type kong struct {
	*harness.Stack
	contestants []contestant
	workers     []int // process ids
}

// startRig returns a rig that serves the contestants. The caller closes it.
func startRig(s scenario, list []contestant, commit string) (*rig, error) {
	r := &rig{
		scenario:    s,
		contestants: list,
		kongs:       map[limiter]*kong{},
		redis:       map[limiter]*redistest.Server{},
		upstream:    newUpstream(),
	}
	if err := r.start(commit); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *rig) start(commit string) (err error) {
	if r.scenario.plans {
		r.plans, err = readPlans()
		if err != nil {
			return err
		}
	}
	for _, c := range r.contestants {
		if r.kongs[c.limiter] == nil {
			r.kongs[c.limiter] = &kong{}
		}
		r.kong(c).contestants = append(r.kong(c).contestants, c)
		if c.usesRedis() && r.redis[c.limiter] == nil {
			server, err := redistest.Start(redistest.Options{})
			if err != nil {
				return err
			}
			r.redis[c.limiter] = server
		}
	}
	var starts errgroup.Group
	for l, k := range r.kongs {
		opts := harness.Options{
			Gateway: harness.Kong, Workers: r.scenario.workers, FrontEnds: []harness.FrontEnd{l.frontEnd()},
			Config: r.declare(l),
		}
		var installed error
		opts.Adjust = func(_ int, n *harness.Node) { installed = installHeadersPlugin(n) }
		if l == release {
			earlier, err := harness.BuildRelease(commit)
			if err != nil {
				return errors.Join(err, starts.Wait())
			}
			opts.Releases = []harness.Release{earlier}
		}
		starts.Go(func() (err error) {
			k.Stack, err = harness.Start(opts)
			if err == nil {
				k.workers, err = k.Nodes[0].WorkerPIDs()
			}
			return errors.Join(installed, err)
		})
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	dir := r.kong(r.contestants[0]).Dir
	r.script = filepath.Join(dir, "load.lua")
	r.bodyFile = filepath.Join(dir, "body.json")
	return errors.Join(
		os.WriteFile(r.script, loadScript, 0o644),
		os.WriteFile(r.bodyFile, []byte(r.scenario.body()), 0o644),
		r.upstream.start(dir),
	)
}

//go:embed kong
var headersPluginFiles embed.FS

func installHeadersPlugin(n *harness.Node) error {
	dir := n.Dir + "-lua"
	path := dir + "/?.lua;;"
	if n.FrontEnd == harness.Bridge {
		path = n.LuaDir + "/?.lua;" + path
	}
	n.Settings = append(n.Settings, "KONG_PLUGINS=bundled,"+pluginName+","+headersPlugin, "KONG_LUA_PACKAGE_PATH="+path)
	return os.CopyFS(dir, headersPluginFiles)
}

func (r *rig) kong(c contestant) *kong         { return r.kongs[c.limiter] }
func (r *rig) node(c contestant) *harness.Node { return r.kong(c).Nodes[0] }

func (r *rig) close() (err error) {
	r.upstream.close()
	for _, k := range r.kongs {
		if k.Stack != nil {
			err = errors.Join(err, k.Close())
		}
	}
	for _, server := range r.redis {
		server.Close()
	}
	return err
}

// explain adds the ends of the logs to a contestant's error, since they are about to be removed.
func (r *rig) explain(c contestant, err error) error {
	if err == nil {
		return nil
	}
	tail := func(text string) string {
		lines := strings.SplitAfter(text, "\n")
		return strings.Join(lines[max(len(lines)-6, 0):], "")
	}
	node := r.node(c)
	return fmt.Errorf("%s, %s: %w\nKong's log ends:\n%sThe server's log ends:\n%s",
		r.scenario.name, c, err, tail(node.Log()), tail(node.Limiter.Log()))
}

// hold prints what a profiler needs to know, and leaves the rig alone for d.
func (r *rig) hold(d time.Duration) {
	fmt.Printf("The scenario %s stays up for %v, or until Ctrl-C.\n", r.scenario.name, d)
	for l, k := range r.kongs {
		node := k.Nodes[0]
		fmt.Printf("\nKong for %s: workers %v, Admin API %s, logs in %s\n", l, k.workers, node.AdminURL, node.Dir)
		fmt.Printf("Its server: pid %d, http://%s/metrics\n", node.Limiter.PID(), node.Limiter.MetricsAddr)
		for _, c := range k.contestants {
			fmt.Println("  wrk", strings.Join(r.wrkArgs(c, 10*time.Second), " "))
		}
	}
	fmt.Println()
	for l, server := range r.redis {
		fmt.Printf("Redis for %s: %s\n", l, server.Addr())
	}
	time.Sleep(d)
}
