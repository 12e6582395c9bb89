// Package monitoring_test checks the alerts, the dashboard and the metrics reference against the
// real plugin servers. The tests that need promtool or prometheus skip if it is not on PATH.
package monitoring_test

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

// config gives every metric something to count. Nothing names a consumer on /anonymous.
const config = `
services:
  - name: api
    url: http://upstream:8080
    routes:
      - name: keyed
        paths: [/keyed]
        plugins:
          - name: key-auth
          - name: rate-limiting-go
            config: {namespace: keyed, limit: [1], window_size: [3600]}
      - name: anonymous
        paths: [/anonymous]
        plugins:
          - name: rate-limiting-go
            config: {namespace: anonymous, limit: [100000], window_size: [3600], sync_rate: 0.1}
          - name: backpressure-go
            config: {namespace: anonymous, max_concurrent: 100}
consumers:
  - username: alice
    tags: ["watch:acme"]
    keyauth_credentials: [{key: alice}]
`

func sendTraffic(gw *gatewaytest.Gateway) {
	gw.Send(4, "/keyed", "apikey: alice")
	gw.Send(4, "/anonymous")
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program + " is not on PATH")
	}
}

func TestAlerts(t *testing.T) {
	need(t, "promtool")
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "alerts_test.yml"}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

func TestEveryAlertIsInTheRunbook(t *testing.T) {
	runbook := gatewaytest.File(t, "docs/runbook.md")
	for _, alert := range find(t, `alert: (\w+)`, gatewaytest.File(t, "kong/monitoring/alerts.yml")) {
		if !strings.Contains(runbook, "## "+alert+"\n") {
			t.Errorf("docs/runbook.md has no heading for %s", alert)
		}
	}
}

// The alerts' unit tests make up their series, so only this ties them to what the server exports.
func TestMetricNames(t *testing.T) {
	gw := gatewaytest.Load(t, config)
	sendTraffic(gw)
	scrape := string(gw.Scrape())
	for _, name := range alertMetrics(t) {
		if !strings.Contains(scrape, "# TYPE "+strings.TrimSuffix(name, "_bucket")+" ") {
			t.Errorf("an alert reads %s, which is not exported", name)
		}
	}
	exported := find(t, `# TYPE rate_limiting_(\w+)`, scrape)
	documented := find(t, "(?m)^\\| `(\\w+)` \\| (?:counter|gauge|histogram) ",
		gatewaytest.File(t, "docs/monitoring.md"))
	if !slices.Equal(documented, exported) {
		t.Errorf("docs/monitoring.md lists\n%v\nbut the server exports\n%v", documented, exported)
	}
}

// Whoever gets an alert opens the dashboard, and must find there what fired.
func TestEveryAlertHasAPanel(t *testing.T) {
	queries := strings.Join(dashboardQueries(t), "\n")
	selectors := find(t, `(\w*\{(?:job|__name__)=~[^}]+\})`, gatewaytest.File(t, "kong/monitoring/alerts.yml"))
	for _, series := range append(alertMetrics(t), selectors...) {
		if !strings.Contains(queries, series) {
			t.Errorf("an alert reads %s, which no panel shows", series)
		}
	}
}

func alertMetrics(t *testing.T) []string {
	t.Helper()
	return find(t, `((?:rate_limiting|backpressure)_\w+)`, gatewaytest.File(t, "kong/monitoring/alerts.yml"))
}

func TestEveryDashboardQueryReturnsData(t *testing.T) {
	need(t, "prometheus")
	// Some metrics appear only when their feature is used, and those of replies need the bridge.
	empty, features := dashboardQueries(t), "ban_seconds: 60, "
	if harness.SelectedFrontEnd() == harness.Bridge {
		features += "on_reply: {statuses: [2xx]}, "
	} else {
		empty = slices.DeleteFunc(empty, func(query string) bool {
			return strings.Contains(query, "rate_limiting_repl")
		})
	}
	gw := gatewaytest.Load(t, strings.NewReplacer(
		"namespace: keyed, ", "namespace: keyed, "+features,
		`"watch:acme"`, `"watch:acme", "limit:keyed:3600=many"`,
	).Replace(config))
	var servers []*harness.Server
	for _, node := range gw.Nodes {
		servers = append(servers, node.Limiter, node.Backpressure)
	}
	prometheus := startPrometheus(t, servers)

	t.Logf("%d queries", len(empty))
	defer func() {
		for _, query := range empty {
			t.Error("no data:", query)
		}
	}()
	gw.Eventually("every query has data", func() bool {
		sendTraffic(gw)
		empty = slices.DeleteFunc(empty, prometheus.hasData)
		return len(empty) == 0
	})
}

// dashboardQueries returns each panel's queries as Grafana sends them when no namespace is picked.
func dashboardQueries(t *testing.T) []string {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	if err := json.Unmarshal([]byte(gatewaytest.File(t, "kong/monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	variables := strings.NewReplacer("$__rate_interval", "1m", "$namespace", ".*")
	var queries []string
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

// find returns the distinct values of pattern's group in text, sorted. There must be some.
func find(t *testing.T, pattern, text string) []string {
	t.Helper()
	var values []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		values = append(values, match[1])
	}
	if len(values) == 0 {
		t.Fatal("nothing matches", pattern)
	}
	slices.Sort(values)
	return slices.Compact(values)
}
