package spec

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// An operator runs ratelimitctl against a gateway: with its file, and on real Kong with its Admin API too.
type operator struct {
	t       *testing.T
	sources [][]string
}

func operate(t *testing.T, gw *gatewaytest.Gateway, config string) operator {
	return operateWith(t, gw, config, "--redis=redis://"+gw.RedisAddr)
}

// operateWith is operate with these flags in place of the one that names the gateway's Redis.
func operateWith(t *testing.T, gw *gatewaytest.Gateway, config string, flags ...string) operator {
	file := kongFile(t, strings.ReplaceAll(config, "upstream:8080", gw.UpstreamAddr))
	o := operator{t: t, sources: [][]string{slices.Concat(flags, []string{"--file", file})}}
	if gw.Gateway == harness.Kong {
		o.sources = append(o.sources, slices.Concat(flags, []string{"--admin", gw.Nodes[0].AdminURL}))
	}
	return o
}

// expect runs a command line with each source of the config. What it prints must hold each of the texts.
func (o operator) expect(exit int, line string, texts ...string) {
	o.t.Helper()
	for _, source := range o.sources {
		operator{t: o.t, sources: [][]string{source}}.once(exit, line, texts...)
	}
}

// fails is expect for a command that cannot do, or cannot find out, all that it is asked.
func (o operator) fails(line string, texts ...string) {
	o.t.Helper()
	o.expect(2, line, texts...)
}

// once is expect for a command that changes something.
func (o operator) once(exit int, line string, texts ...string) {
	o.t.Helper()
	output := o.output(exit, line)
	for _, text := range texts {
		if !strings.Contains(output, text) {
			o.t.Errorf("%s %q does not say %q:\n%s", line, o.sources[len(o.sources)-1], text, output)
		}
	}
}

// awaitNodes waits until a node has reported a request.
func (o operator) awaitNodes() {
	o.t.Helper()
	binary, err := harness.Build("cmd/ratelimitctl")
	if err != nil {
		o.t.Fatal(err)
	}
	args := append([]string{"top", "--by", "rate"}, o.sources[0]...)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		printed, _ := exec.CommandContext(o.t.Context(), binary, args...).Output() // it fails until a node reports
		if strings.Contains(string(printed), "CLIENT") {
			return
		}
	}
	o.t.Fatal("no node has reported a request")
}

// output runs a command line once, and returns its standard output and then its standard error.
func (o operator) output(exit int, line string) string {
	o.t.Helper()
	stdout, stderr := runCtl(o.t, exit, append(strings.Fields(line), o.sources[len(o.sources)-1]...)...)
	return stdout + stderr
}

func loadToOperate(t *testing.T, config string) (*gatewaytest.Gateway, operator) {
	t.Helper()
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	gw := gatewaytest.Load(t, config)
	return gw, operate(t, gw, config)
}

func TestInspectKnowsWhatARequestCosts(t *testing.T) {
	exports := "{name: exports, methods: [GET], path_prefix: /a/exports, cost: 400, " + hourly(1000) + "}"
	gw, op := loadToOperate(t, keyedAPI(hourly(50)+", rules: ["+exports+"]"))
	gw.Get("/a/exports", "apikey: alice").Expect(200)
	op.expect(0, "inspect alice", "alice is within its limits")
	gw.ExpectAdmitted(1, "/a/exports", "apikey: alice")
	op.expect(1, "inspect alice", "is being refused", "rule exports", "a request costs 400")

	text := ctl(t, 2, "inspect", "alice", "--redis", "redis://"+gw.RedisAddr)
	if strings.Contains(text, "within its limits") || !strings.Contains(text, "pass --admin or --file") {
		t.Errorf("without the config, inspect says:\n%s", text)
	}
}

func TestInspectShowsSharedLimitsAndResetKeepsThem(t *testing.T) {
	gw, op := loadToOperate(t, keyedAPI(hourly(50)+", rules: [{name: capacity, identifier: service, "+hourly(2)+"}]"))
	gw.ExpectAdmitted(2, "/c", "apikey: bob")
	gw.Get("/c", "apikey: alice").Expect(429)
	op.expect(1, "inspect pam", "is being refused", "rule capacity, counter of service second")
	op.once(0, "reset bob", "service second is shared with other clients, so it was kept")
	gw.Get("/c", "apikey: bob").Expect(429)
	op.once(0, "reset --service second")
	gw.Get("/c", "apikey: bob").Expect(200)
}

func TestInspectGoesByThePresentPlan(t *testing.T) {
	config := keyedAPI(
		hourly(2) + ", namespace: plans, bypass: {groups: [staff]}, group_limits: [{group: pro, " + hourly(10) + "}]",
	)
	gw, op := loadToOperate(t, config)
	gw.ExpectAdmitted(2, "/a", "apikey: bob")
	op.expect(1, "inspect bob")
	for _, tc := range []struct {
		tag, want string
		exit      int
	}{
		{"group:pro", "group pro", 0},
		{"group:staff", "bypasses the limits", 0},
		{"limit:plans:3600=3", "bob is within its limits", 0},
		{"limit:plans:3600=1", "is being refused", 1},
	} {
		changed := strings.Replace(config, "username: bob,", "username: bob, tags: ['"+tc.tag+"'],", 1)
		gw.Load(changed)
		operate(t, gw, changed).expect(tc.exit, "inspect bob", tc.want)
	}
}

func TestInspectSaysWhatItCouldNotCheck(t *testing.T) {
	gw, op := loadToOperate(t, keyedAPI(hourly(50)+", rules: [{name: addresses, identifier: ip, "+hourly(1)+"}]"))
	gw.ExpectAdmitted(1, "/a", "apikey: alice", fromIP("192.0.2.1"))
	op.fails("inspect alice", "not every limit could be checked",
		"The rule addresses (global) counts by ip: give --ip.")
	op.expect(1, "inspect alice --ip 192.0.2.1", "is being refused")
	op.expect(0, "inspect alice --ip 192.0.2.2", "is within its limits")
}

func TestInspectKnowsRefusalsThatNoCounterShows(t *testing.T) {
	gw, op := loadToOperate(t,
		keyedAPI(hourly(5)+", identifier: tag, tag_prefix: 'org:', on_missing_identifier: reject"))
	gw.Get("/a", "apikey: alice").Expect(403)
	op.expect(1, "inspect alice", "answers 403")

	dryRun := keyedAPI(hourly(1) + ", dry_run: true")
	gw.Load(dryRun)
	gw.Send(2, "/a", "apikey: alice")
	operate(t, gw, dryRun).expect(0, "inspect alice", "(dry run)")
}

func TestInspectFindsWhatHasNoName(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw, op := loadToOperate(t, `
services:
  - url: http://upstream:8080/base
    routes:
      - paths: [/a]
        plugins: [{name: rate-limiting-go, config: {compound_identifier: [credential, route], `+hourly(2)+`}}]
plugins: [{name: key-auth}]`+customers)
	gw.ExpectAdmitted(2, "/a", "apikey: alice-2")
	op.expect(1, "inspect alice", "is being refused")
	op.expect(0, "inspect bob")
	op.once(0, "reset alice")
	gw.Get("/a", "apikey: alice-2").Expect(200)
}

func TestInspectShowsABanAndResetLiftsIt(t *testing.T) {
	gw, op := loadToOperate(t, keyedAPI(hourly(2)+", ban_seconds: 7200"))
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
	op.expect(1, "inspect alice", "banned for ")
	op.expect(0, "top", "alice", "banned for ")
	op.once(0, "grant alice 5", "still banned")
	gw.Get("/a", "apikey: alice").Expect(429)
	op.once(0, "reset alice", "lifted a ban")
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
}

func TestInspectKnowsTheLimitBeforeAuthentication(t *testing.T) {
	gatewaytest.NeedBridge(t)
	preauth := "  - {name: rate-limiting-go-preauth, config: {identifier: ip, " + hourly(2) + "}}\n"
	gw, op := loadToOperate(t, openAPI(hourly(50))+"  - {name: key-auth}\n"+preauth+customers)
	gw.Send(2, "/a", "apikey: guess", fromIP("192.0.2.1"))
	gw.Get("/a", "apikey: alice", fromIP("192.0.2.1")).Expect(429)
	op.fails("inspect alice", "before authentication) counts by ip")
	op.expect(1, "inspect alice --ip 192.0.2.1", "before authentication")
	op.once(0, "reset --ip 192.0.2.1")
	gw.Get("/a", "apikey: alice", fromIP("192.0.2.1")).Expect(200)
}

func TestInspectAndResetNameAClientByEachIdentifier(t *testing.T) {
	request := harness.Request{
		Method: "POST", Path: "/a/acme%20co?key=a+b", Body: `{"user": {"email": "Ada@Example.com"}}`,
		Headers: []string{"apikey: pam", "Cookie: theme=dark; session=s%2F1", "Content-Type: application/json"},
	}
	for identifier, flags := range map[string][]string{
		"global":                      {"--global"},
		"tag, tag_prefix: 'group:'":   {"--tag", "group:premium"},
		"query, parameter: key":       {"--query", "key=a b"},
		"cookie, parameter: session":  {"--cookie", "session=s/1"},
		"uri_capture, parameter: org": {"--uri-capture", "org=acme co"},
		"body, parameter: user.email": {"--body", "user.email=ada@example.com"},
	} {
		t.Run(identifier, func(t *testing.T) {
			if flags[0] == "--uri-capture" {
				gatewaytest.NeedKong(t)
			}
			config := keyedAPI(hourly(1) + ", identifier: " + identifier)
			if flags[0] == "--uri-capture" {
				config = strings.Replace(config, "paths: [/a]", "paths: ['~/a/(?<org>[^/]+)']", 1)
			}
			gw, op := loadToOperate(t, config)
			gw.Do(request).Expect(200)
			gw.Do(request).Expect(429)
			for _, source := range append(op.sources, op.sources[0][:1]) {
				text := ctl(t, 1, append(append([]string{"inspect"}, flags...), source...)...)
				if strings.Contains(text, "counts by") {
					t.Errorf("inspect asks for more flags:\n%s", text)
				}
			}
			ctl(t, 0, append(append([]string{"reset"}, flags...), op.sources[0]...)...)
			gw.Do(request).Expect(200)
		})
	}
}

func TestInspectEvaluatesExpressionsOrSaysWhatTheyLack(t *testing.T) {
	const expressions = `expressions: {custom_key: "http.headers.x_tenant", ` +
		`limit: ["consumer.username == 'pam' ? 4 : 2"]}`
	gw, op := loadToOperate(t, keyedAPI(hourly(50)+", namespace: tenants, "+expressions))
	gw.ExpectAdmitted(2, "/a", "apikey: alice", "X-Tenant: acme")
	op.fails("inspect alice", "takes its key from http.headers.x_tenant: give --header")
	op.expect(1, "inspect alice --header X-Tenant:acme", "is being refused")
	op.expect(0, "inspect pam --header X-Tenant:acme", "is within its limits")
	op.expect(1, "inspect --header X-Tenant:acme", "takes its limit from consumer.username: give a consumer")

	type usage struct {
		Usage []struct{ Identifier, Identity string }
	}
	row := ctlJSON[usage](t, 0, append([]string{"usage"}, op.sources[0]...)...).Usage[0]
	op.expect(1, "inspect --identity "+row.Identifier+"="+row.Identity, "is being refused")
	op.once(0, "grant --header X-Tenant:acme 1")
	gw.ExpectAdmitted(1, "/a", "apikey: alice", "X-Tenant: acme")
	op.once(0, "reset --header X-Tenant:acme")
	gw.ExpectAdmitted(2, "/a", "apikey: alice", "X-Tenant: acme")
}

func TestInspectScansNothing(t *testing.T) {
	const rules = ", rules: [{name: paired, compound_identifier: [consumer, route], limit: [9], period: month}]"
	gw, op := loadToOperate(t, keyedAPI(hourly(1)+rules))
	gw.ExpectAdmitted(1, "/a", "apikey: alice")
	redis := gw.Redis.Client()
	gw.Must(redis.ConfigResetStat(t.Context()).Err())
	op.expect(1, "inspect alice", "rule paired, on route a")
	op.once(0, "grant alice 5 --route a")
	if stats := redis.Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "cmdstat_scan") {
		t.Errorf("Redis was scanned:\n%s", stats)
	}
}
