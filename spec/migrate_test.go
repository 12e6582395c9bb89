package spec

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/publicconfigs"
)

// ratelimitctlOn runs migrate or check on a file, and returns its output and whether it exited with 0.
func ratelimitctlOn(t *testing.T, command, file string) (output string, ok bool) {
	t.Helper()
	binary, err := harness.Build("cmd/ratelimitctl")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), binary, command, "-")
	cmd.Stdin = strings.NewReader(file)
	printed, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("%s: %v\n%s", command, err, file)
	}
	return string(printed), err == nil
}

func migrated(t *testing.T, file string) string {
	t.Helper()
	output, ok := ratelimitctlOn(t, "migrate", file)
	if !ok {
		t.Fatalf("not carried over:\n%s", output)
	}
	return output
}

func TestKongLoadsPublicConfigsOnceMigrated(t *testing.T) {
	gatewaytest.NeedKong(t)
	configs, g := publicconfigs.All(t), gatewaytest.Start(t, harness.Options{Workers: 1})
	for _, c := range configs {
		if len(c.RefusedFor) == 0 {
			g.Load(migrated(t, c.InFile(c.Plugin)))
		}
		renamed := c.InFile(config.Name)
		output, valid := ratelimitctlOn(t, "check", renamed)
		err := g.Stack.Load(renamed)
		if valid != (err == nil) {
			t.Errorf("%s: check says %sKong says %v", c.Name, output, err)
		}
	}
}

func TestKongReadsTheYAMLThatMigrateWrites(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Start(t, harness.Options{Workers: 1})
	samples := []string{
		"anchors.yml", "bundled.yml", "dump.json", "groups.yml", "group-only.yml", "overrides.yml", "partials.yml",
	}
	for _, sample := range samples {
		file := migrated(t, gatewaytest.File(t, "cmd/ratelimitctl/internal/migrate/testdata/"+sample))
		body, _ := json.Marshal(map[string]string{"config": file}) // the harness would turn it into JSON
		if r := g.Nodes[0].Admin(http.MethodPost, "/config", string(body)); r.Status != http.StatusCreated {
			t.Errorf("%s: %v", sample, r)
		}
	}
}

func TestAMigratedBundledLimitAnswersAsBefore(t *testing.T) {
	gatewaytest.NeedKong(t)
	const before = `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
plugins: [{name: rate-limiting, config: {hour: 3, month: 100, limit_by: ip}}]
`
	harness.AvoidEdge(time.Hour, time.Minute)
	g := gatewaytest.Start(t, harness.Options{Workers: 1})
	var waits []int
	for _, file := range []string{before, migrated(t, before)} {
		g.Load(file)
		g.Get("/a").Expect(200, "X-RateLimit-Remaining-Hour: 2", "X-RateLimit-Limit-Month: 100",
			"X-RateLimit-Remaining-Month: 99")
		// The bundled plugin counts in a timer.
		g.Eventually("a refusal", func() bool { return g.Get("/a").Status == 429 })
		waits = append(waits, g.Get("/a").Int("Retry-After"))
	}
	if elapsed := waits[0] - waits[1]; elapsed < -1 || elapsed > 60 {
		t.Errorf("the windows end at different times: Retry-After was %v", waits)
	}
}

func TestMigratedConsumerGroupsKeepTheirLimits(t *testing.T) {
	node := gatewaytest.Load(t, migrated(t, `
services:
  - {name: shop, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}
  - name: reports
    url: http://upstream:8080
    routes: [{name: b, paths: [/b]}]
    plugins: [{name: rate-limiting-advanced, consumer_group: gold, config: {limit: [1], window_size: [3600]}}]
consumer_groups:
  - name: gold
    plugins: [{name: rate-limiting-advanced, config: {limit: [5], window_size: [3600]}}]
consumers:
  - {username: ada, groups: [{name: gold}], keyauth_credentials: [{key: ada}]}
  - {username: bea, keyauth_credentials: [{key: bea}]}
plugins:
  - {name: key-auth}
  - {name: rate-limiting-advanced, config: {limit: [3], window_size: [3600]}}
`)).On(0)
	node.ExpectAdmitted(1, "/b", "apikey: ada")
	node.ExpectAdmitted(5, "/a", "apikey: ada")
	node.ExpectAdmitted(3, "/a", "apikey: bea")
	node.ExpectAdmitted(3, "/b", "apikey: bea")
}
