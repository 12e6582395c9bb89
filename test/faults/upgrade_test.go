package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func release(t *testing.T, commit string) harness.Release {
	t.Helper()
	built, err := harness.BuildRelease(commit)
	if errors.Is(err, harness.ErrNoHistory) {
		t.Skip(err)
	}
	must(t, err)
	return built
}

// spentRoutes each name their counters in another way. spentConfig adds them to the routes of [api].
var spentRoutes = []string{"/consumer", "/credential", "/header", "/path", "/both", "/route"}

var spentConfig = fmt.Sprintf(`
      - name: consumer
        paths: [/consumer]
        plugins: [{name: key-auth}, {name: rate-limiting-go, config: {%[1]s}}]
      - name: credential
        paths: [/credential]
        plugins: [{name: key-auth}, {name: rate-limiting-go, config: {%[1]s, identifier: credential}}]
      - name: header
        paths: [/header]
        plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: header, header_name: apikey}}]
      - name: path
        paths: [/path]
        plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: path, path: /path, window_type: sliding_log}}]
      - name: both
        paths: [/both]
        plugins:
          - {name: rate-limiting-go, config: {%[1]s, compound_identifier: [ip, service], window_type: token_bucket}}
      - name: route
        paths: [/route]
        plugins: [{name: rate-limiting-go, config: {%[1]s, identifier: route, window_type: fixed}}]
consumers:
  - {username: alice, keyauth_credentials: [{key: alice}]}
`, "limit: [3], window_size: [86400]"+patientRedis)

func spendQuotas(gw *gatewaytest.Gateway) {
	for _, path := range spentRoutes {
		gw.ExpectAdmitted(3, path, "apikey: alice")
	}
}

func expectQuotasSpent(t *testing.T, gw *gatewaytest.Gateway) {
	t.Helper()
	for _, path := range spentRoutes {
		expectTally(t, gw.Send(4, path, "apikey: alice"), harness.Tally{429: 4})
	}
}

// The steps are those of docs/hybrid.md: the control plane first, and then the data planes one by one.
func TestAHybridGatewayUpgradesNodeByNodeUnderTraffic(t *testing.T) {
	gatewaytest.NeedBridge(t)
	t.Parallel()
	old := release(t, harness.Release020)
	config := api(
		"synchronous", daily(plenty)+synchronous+strictly+patientRedis,
		"batched", daily(plenty)+rarelySynced+strictly+patientRedis,
		"tokens", daily(plenty)+", on_reply: {llm_tokens: {output: 3}}"+patientRedis,
	) + spentConfig
	gw := gatewaytest.Start(t, harness.Options{
		Hybrid: true, Nodes: 2, Releases: []harness.Release{old, old},
		Redis: true, TrustedIPs: "127.0.0.1", Config: config,
		// A reload cannot add to Kong's environment, so the node that is only reloaded has this from its start.
		Adjust: func(_ int, n *harness.Node) { n.Settings = n.Limiter.LaunchSettings() },
	})
	spendQuotas(gw)

	// The same two clients call both nodes.
	clients := []client{newClient(), newClient()}
	admitted := map[string]map[client]int{"synchronous": {}, "batched": {}}
	loads := make([]map[string]*traffic, len(gw.Nodes))
	addToBalancer := func(node int) {
		loads[node] = map[string]*traffic{}
		for route := range admitted {
			loads[node][route] = startTraffic(t, gw.On(node), route, clients...)
		}
	}
	drain := func(node int) {
		for route, load := range loads[node] {
			for c, count := range load.expectAllPassed() {
				admitted[route][c] += count
			}
		}
	}
	expectWorking := func(newConsumer string) {
		config += fmt.Sprintf("  - {username: %[1]s, keyauth_credentials: [{key: %[1]s}]}\n", newConsumer)
		gw.Load(config) // it waits until every worker of both data planes has the change
		gw.ExpectAdmitted(3, "/consumer", "apikey: "+newConsumer)
		expectQuotasSpent(t, gw)
		for _, ofNode := range loads {
			ofNode["batched"].await(50)
		}
	}
	install := func(node *harness.Node) {
		must(t, node.Install(harness.Release{}))
		node.Launched = true
	}
	addToBalancer(0)
	addToBalancer(1)
	expectWorking("before")

	must(t, gw.ControlPlane.Quit())
	install(gw.ControlPlane)
	must(t, gw.ControlPlane.Start())
	expectWorking("after-the-control-plane")

	restarted := gw.Nodes[0]
	drain(0)
	must(t, restarted.Quit())
	must(t, restarted.Limiter.Stop())
	install(restarted)
	must(t, restarted.Start())
	addToBalancer(0)
	expectWorking("after-the-first")

	reloaded := gw.Nodes[1]
	oldWorkers, err := reloaded.WorkerPIDs()
	must(t, err)
	install(reloaded)
	must(t, reloaded.Reload())
	gw.Eventually("the old workers have ended", func() bool { return !harness.AnyRunning(oldWorkers) })
	must(t, reloaded.Limiter.StopOwn())
	expectWorking("after-the-second")

	config = strings.Replace(config, "      - name: consumer\n", `      - name: monthly
        paths: [/monthly]
        plugins: [{name: rate-limiting-go, config: {limit: [2], period: month, identifier: ip`+patientRedis+`}}]
      - name: consumer
`, 1)
	expectWorking("with-a-new-field")
	gw.ExpectAdmitted(2, "/monthly")

	for i, node := range gw.Nodes {
		drain(i)
		must(t, node.Quit())
	}
	ledger := single(gw.RedisAddr).ledger(t)
	for route, counts := range admitted {
		for c, want := range counts {
			if got := used(t, ledger, route, c); got != want {
				t.Errorf("Redis holds %d for %s on /%s, which made %d requests", got, c, route, want)
			}
		}
	}
}

// A kongField is a field of a schema, as -dump prints it.
type kongField struct {
	Type     string
	Default  json.RawMessage
	Required *bool
	Fields   []map[string]kongField
	Elements *kongField
}

func dumpSchema(t *testing.T, binary string) kongField {
	t.Helper()
	out, err := exec.Command(binary, "-dump").Output()
	must(t, err)
	var dump struct{ Plugins []struct{ Schema kongField } }
	must(t, json.Unmarshal(out, &dump))
	return dump.Plugins[0].Schema
}

// members returns the fields of a record, or of the records in an array.
func (f kongField) members() map[string]kongField {
	if f.Elements != nil {
		return f.Elements.members()
	}
	members := map[string]kongField{}
	for _, named := range f.Fields {
		maps.Copy(members, named)
	}
	return members
}

// filledIn returns the fields that current has and old lacks, and to which Kong gives a value by itself.
func filledIn(path string, current, old kongField) (paths []string) {
	known := old.members()
	for name, field := range current.members() {
		isRequiredRecord := field.Type == "record" && (field.Required == nil || *field.Required)
		if before, isKnown := known[name]; isKnown {
			paths = append(paths, filledIn(path+"."+name, field, before)...)
		} else if field.Default != nil || isRequiredRecord {
			paths = append(paths, path+"."+name)
		}
	}
	return paths
}

// Kong upgrades the control plane first. A data plane refuses a whole configuration that has a value for one
// field that it lacks, so a default in a new field would cut off every data plane that is still old.
func TestNoNewFieldReachesADataPlaneUnasked(t *testing.T) {
	t.Parallel()
	old := release(t, harness.Release020)
	for _, name := range []string{"rate-limiting-go", "backpressure-go"} {
		binary, err := harness.Build("cmd/" + name)
		must(t, err)
		before := dumpSchema(t, filepath.Join(old.Dir, "kong", name))
		if len(before.members()["config"].members()) == 0 {
			t.Fatalf("read no field of %s", name)
		}
		if paths := filledIn(name, dumpSchema(t, binary), before); paths != nil {
			t.Errorf("Kong fills in these new fields: %v", paths)
		}
	}
}

func TestNodesOfThisReleaseAndTheLastAdmitExactlyOneLimit(t *testing.T) {
	t.Parallel()
	const limit = "limit: [100], window_size: [86400], identifier: ip" + synchronous + patientRedis
	routes := map[string]string{
		"sliding":  ", window_type: sliding",
		"fixed":    ", window_type: fixed",
		"log":      ", window_type: sliding_log",
		"tokens":   ", window_type: token_bucket",
		"calendar": ", window_type: fixed, calendar: true",
	}
	var namesAndFields []string
	for route, fields := range routes {
		namesAndFields = append(namesAndFields, route, limit+fields)
	}
	gw := gatewaytest.Start(t, harness.Options{
		Nodes: 2, Releases: []harness.Release{release(t, harness.Release020)},
		Redis: true, TrustedIPs: "127.0.0.1", Config: api(namesAndFields...),
	})
	for route := range routes {
		c := newClient()
		for i := range 10 { // each node sees what the other has added
			gw.Get("/"+route, c.header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", 99-i))
		}
		got := gw.Flood(300, 20, harness.Request{Path: "/" + route, Headers: []string{c.header()}})
		expectTally(t, got, harness.Tally{200: 90, 429: 210})
	}
}

func TestWhatEarlierReleasesCountedIsStillCounted(t *testing.T) {
	t.Parallel()
	for name, commit := range map[string]string{"0.1.0": harness.Release010, "0.2.0": harness.Release020} {
		t.Run(name, func(t *testing.T) {
			if commit == harness.Release010 {
				gatewaytest.NeedKong(t) // the stand-in lacks calls that only that release makes
			}
			gw := gatewaytest.Start(t, harness.Options{
				FrontEnds: []harness.FrontEnd{harness.PDK}, Releases: []harness.Release{release(t, commit)},
				Redis: true, Config: api() + spentConfig,
			})
			spendQuotas(gw)
			node := gw.Nodes[0]
			must(t, node.Stop())
			must(t, node.Install(harness.Release{}))
			node.FrontEnd = harness.SelectedFrontEnd()
			must(t, node.Start())
			expectQuotasSpent(t, gw)
		})
	}
}

func TestEveryExampleOfTheLastReleaseStillLoads(t *testing.T) {
	t.Parallel()
	old := release(t, harness.Release020)
	ratelimitctl, err := harness.Build("cmd/ratelimitctl")
	must(t, err)
	examples, err := filepath.Glob(filepath.Join(old.Dir, "kong/examples/*.yml"))
	must(t, err)
	examples = append(examples, filepath.Join(old.Dir, "kong/kong.yml"))
	if len(examples) != 18 {
		t.Fatalf("found %d examples, want 18", len(examples))
	}

	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			out, err := exec.Command(ratelimitctl, "check", example).CombinedOutput()
			if err != nil {
				t.Errorf("ratelimitctl check: %v\n%s", err, out)
			}
		})
	}
	t.Run("in Kong", func(t *testing.T) {
		gatewaytest.NeedBridge(t)
		gw := gatewaytest.Start(t, harness.Options{Workers: 1, Backpressure: true})
		for _, example := range examples {
			t.Log(filepath.Base(example))
			gw.Load(strings.ReplaceAll(string(readFile(t, example)), "/var/log/kong", "${DIR}"))
		}
	})
}
