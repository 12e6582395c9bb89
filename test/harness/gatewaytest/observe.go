package gatewaytest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
)

// cachePurge matches the lines that Kong logs at every change of configuration.
var cachePurge = regexp.MustCompile(`(?m)^.*\[DB cache\] purging.*\n`)

// watch fails the test if a process reports a data race, and shows the logs if the test fails.
func watch(t testing.TB, s *harness.Stack) *Gateway {
	g := &Gateway{Stack: s, t: t, whole: s}
	before := map[string]int{}
	for name, log := range g.logs() {
		before[name] = len(log)
	}
	g.before = before
	t.Cleanup(func() {
		const shown = 4000
		for name, log := range g.logs() {
			log = cachePurge.ReplaceAllString(log, "")
			if i := strings.Index(log, "WARNING: DATA RACE"); i >= 0 {
				t.Errorf("%s:\n%.*s", name, shown, log[i:])
			} else if t.Failed() && log != "" {
				t.Logf("%s:\n%s", name, log[max(0, len(log)-shown):])
			}
		}
	})
	return g
}

// logs returns what each process has logged during the test.
func (g *Gateway) logs() map[string]string {
	logs := map[string]string{}
	add := func(name string, node int, log string) {
		name = fmt.Sprint(name, " on node ", node)
		logs[name] = log[g.before[name]:]
	}
	for _, n := range g.Nodes {
		i := slices.Index(g.whole.Nodes, n)
		add("gateway", i, n.Log())
		for _, s := range []*harness.Server{n.Limiter, n.Backpressure} {
			if s != nil {
				add(s.Name, i, s.Log())
			}
		}
	}
	if g.ControlPlane != nil {
		add("control plane", 0, g.ControlPlane.Log())
	}
	return logs
}

// KongLog returns what the gateways have logged during the test, at Kong's default level.
func (g *Gateway) KongLog() string { return g.joinLogs(true) }

// ServerLog returns what the plugin servers have printed during the test.
func (g *Gateway) ServerLog() string { return g.joinLogs(false) }

func (g *Gateway) joinLogs(ofGateways bool) string {
	g.t.Helper()
	SkipOnCompose(g.t, "reads logs")
	var all strings.Builder
	for name, log := range g.logs() {
		if strings.HasPrefix(name, "gateway") == ofGateways {
			all.WriteString(log)
		}
	}
	return all.String()
}

// Scrape returns the metrics of these servers together, by default those of every plugin server.
func (g *Gateway) Scrape(servers ...*harness.Server) harness.Metrics {
	g.t.Helper()
	if len(servers) == 0 {
		for _, n := range g.Nodes {
			servers = append(servers, n.Limiter)
			if n.Backpressure != nil {
				servers = append(servers, n.Backpressure)
			}
		}
	}
	var all harness.Metrics
	for _, s := range servers {
		m, err := s.Metrics()
		g.Must(err)
		all += m
	}
	return all
}

// Metric is [harness.Metrics.Sum] over every plugin server.
func (g *Gateway) Metric(name string, labels ...string) float64 {
	g.t.Helper()
	return g.Scrape().Sum(name, labels...)
}

// Eventually polls until done reports true, and ends the test if that takes 30 seconds.
func (g *Gateway) Eventually(what string, done func() bool) {
	g.t.Helper()
	// The pauses grow, because a long wait that scrapes metrics would keep a core busy.
	for start := time.Now(); !done(); time.Sleep(max(20*time.Millisecond, time.Since(start)/20)) {
		if time.Since(start) > 30*time.Second {
			g.t.Fatal("gave up waiting until " + what)
		}
	}
}
