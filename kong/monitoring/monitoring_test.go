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
            config:
              namespace: keyed
              limit: [1]
              window_size: [3600]
              ban_seconds: 60
              expressions: {cost: int(http.queries.unset)}
      - name: anonymous
        paths: [/anonymous]
        plugins:
          - name: rate-limiting-go
            config:
              namespace: anonymous
              limit: [100000]
              window_size: [3600]
              sync_rate: 0.1
              on_reply: {cost_header: X-Unset}
          - name: backpressure-go
            config: {namespace: anonymous, max_concurrent: 100}
consumers:
  - username: alice
    tags: ["watch:acme", "limit:keyed:3600=many"]
    keyauth_credentials: [{key: alice}]
`

// load starts a gateway with config, but without on_reply where there is no bridge.
func load(t *testing.T) *gatewaytest.Gateway {
	t.Helper()
	if harness.SelectedFrontEnd() == harness.Bridge {
		return gatewaytest.Load(t, config)
	}
	return gatewaytest.Load(t, strings.Replace(config, "on_reply: {cost_header: X-Unset}", "", 1))
}

var ofReplies = regexp.MustCompile(`\b(rate_limiting_)?(replies|reply_cost|estimated_cost)_total`)

// reachable returns the metrics or queries that have data under the selected front end.
func reachable(texts []string) []string {
	if harness.SelectedFrontEnd() == harness.Bridge {
		return texts
	}
	return slices.DeleteFunc(texts, ofReplies.MatchString)
}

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
	gw := load(t)
	var scrape string
	gw.Eventually("a reply has been settled and a ban has begun", func() bool {
		sendTraffic(gw)
		scrape = string(gw.Scrape())
		return !slices.ContainsFunc(reachable([]string{"replies_total", "banned_requests_total"}),
			func(name string) bool { return !strings.Contains(scrape, "rate_limiting_"+name) })
	})
	for _, name := range reachable(alertMetrics(t)) {
		if !strings.Contains(scrape, "# TYPE "+strings.TrimSuffix(name, "_bucket")+" ") {
			t.Errorf("an alert reads %s, which is not exported", name)
		}
	}
	exported := find(t, `# TYPE rate_limiting_(\w+)`, scrape)
	documented := find(t, "(?m)^\\| `(\\w+)` \\| (?:counter|gauge|histogram) ",
		gatewaytest.File(t, "docs/monitoring.md"))
	if !slices.Equal(reachable(documented), exported) {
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
	empty := reachable(dashboardQueries(t))
	gw := load(t)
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
