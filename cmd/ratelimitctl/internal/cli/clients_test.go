package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/test/redistest"
)

// A desk runs commands on a Redis of its own, with a file.
type desk struct {
	*till
	t           *testing.T
	flags, file string
}

func newDesk(t *testing.T, consumers, fields string) desk {
	server := redistest.New(t, redistest.Options{})
	return desk{
		till:  newTill(t, redisconn.Options{Addr: server.Addr()}),
		t:     t,
		flags: " --file - --redis redis://" + server.Addr(),
		file: "consumers: [" + consumers + "]\nplugins: [{name: rate-limiting-go, config: " +
			"{namespace: shop, limit: [100], period: month, " + fields + "}}]",
	}
}

// expect checks a command's exit code and that it prints each text, and returns what it printed.
func (d desk) expect(exit int, line string, texts ...string) string {
	d.t.Helper()
	got, stdout, stderr := run(d.t, line+d.flags, d.file)
	if got != exit {
		d.t.Errorf("%s: exit %d, want %d\n%s%s", line, got, exit, stdout, stderr)
	}
	for _, text := range texts {
		if !strings.Contains(stdout+stderr, text) {
			d.t.Errorf("%s does not say %q:\n%s%s", line, text, stdout, stderr)
		}
	}
	return stdout
}

func TestALimitInMoneyTakesNoBareNumber(t *testing.T) {
	d := newDesk(t, "{username: alice}", "on_reply: {reserve: 1, llm_tokens: {currency: USD, input: 5, output: 25}}, "+
		"rules: [{name: calls, limit: [10], period: day}]")
	d.charge(time.Now(), "shop", alice, 1, monthly)
	d.expect(2, "grant alice 50 --id t2", "nothing was granted", "write 50USD")
	d.expect(0, "grant alice 50USD --id t2", "Granted 50.00 USD")
	d.expect(0, "grant alice 50 --rule calls", "Granted 50 to")
}

func TestTopGoesByThePresentPlan(t *testing.T) {
	const plans = "group_limits: [{group: pro, limit: [1000]}]"
	d := newDesk(t, "{username: alice, tags: ['group:pro']}", plans)
	d.charge(time.Now(), "shop", alice, 100, monthly)
	for _, line := range []string{"top", "top alice"} {
		if top := d.expect(0, line, " 1000 ", " 10% "); strings.Contains(top, "refuses") {
			t.Errorf("after an upgrade, %s says\n%s", line, top)
		}
	}
	d.file = strings.Replace(d.file, "group:pro", "group:free", 1)
	d.expect(0, "top", "100%", "refuses for")

	d = newDesk(t, "", plans+", identifier: tag, tag_prefix: 'org:'")
	d.charge(time.Now(), "shop", identity.OfTag("org:acme"), 100, monthly)
	d.expect(0, "top", "at the limit last applied")
}

func TestAClientIsNamedAsAListPrintsIt(t *testing.T) {
	d := newDesk(t, "{username: 'ip=192.0.2.9'}, {username: 'a=b'}", "identifier: ip")
	for _, address := range []string{"192.0.2.1", "2001:db8::/64"} {
		d.expect(0, "ban ip="+address+" --for 1h")
		d.expect(0, "bans", address)
		d.expect(2, "unban "+address, "write ip="+address)
		d.expect(0, "unban ip="+address, "Lifted 1 ban of ip "+address)
	}
	d.expect(2, "inspect org:acme", "IDENTIFIER=IDENTITY")
	d.expect(2, "inspect ip=192.0.2.9", "consumer ip=192.0.2.9")
	d.expect(2, "inspect a=b", "consumer a=b")
	d.expect(2, "inspect c=d", "has no consumer c=d")

	for _, who := range []identity.Identity{
		identity.OfHeader("X-Org", "acme"),
		identity.OfClaims([]string{"iss", "sub"}, []string{"a", "b"}),
		identity.OfParameter("query", "shop", "a"),
		identity.OfParameter("uri_capture", "shop", "a"),
		identity.OfPath("/a"),
		identity.Compound(identity.OfHeader("X-Org", "acme"), identity.OfIP("192.0.2.1")),
	} {
		d.charge(time.Now(), "other", who, 1, monthly)
		d.expect(0, "reset "+who.Kind+"="+who.Value, "Cleared 1 counter")
	}
}

func TestAChangeSaysWhetherTheClientIsStillRefused(t *testing.T) {
	for fields, note := range map[string]string{
		"":                "the client is still refused. 'ratelimitctl reset'",
		"ban_seconds: 60": "starts a new ban. 'ratelimitctl reset'",
		"ban_seconds: 60, on_reply: {statuses: ['401'], reserve: 0}": "starts a new ban. 'ratelimitctl reset'",
	} {
		d := newDesk(t, "", "identifier: ip, "+fields)
		expect := func(line string, refused bool, asOf quota.Moment, notes ...string) {
			t.Helper()
			var r quota.Report
			err := json.Unmarshal([]byte(d.expect(0, line+" ip=192.0.2.1 --json", notes...)), &r)
			if err != nil || r.Refused != refused || r.AsOf != asOf {
				t.Errorf("with %q, %s gives %+v, %v", fields, line, r, err)
			}
		}
		expect("ban --for 1h", true, quota.Now)
		expect("unban", false, quota.BeforeChange)
		d.charge(time.Now(), "shop", identity.OfIP("192.0.2.1"), 100, monthly)
		expect("ban --for 1h", true, quota.Now)
		expect("unban", true, quota.BeforeChange, note)
		expect("reset --dry-run", true, quota.Now)
		expect("reset", false, quota.BeforeChange)
	}
}

func TestTheColumnsOfUsageFitTheirCells(t *testing.T) {
	d := newDesk(t, "{username: alice}", "")
	d.charge(time.Now(), "shop", alice, 1, monthly)
	d.charge(time.Now(), "0c5d6f0e-3f0b-5d7c-9a53-6a1f0e2b7c44", username(strings.Repeat("é", 50)), 1,
		limiter.Window{Algorithm: limiter.SlidingLog, Size: time.Hour, Limit: 1000})
	lines := strings.Split(strings.TrimSpace(d.expect(0, "usage")), "\n")
	for _, line := range lines {
		if len(lines) != 3 || len([]rune(line)) != len(lines[0]) {
			t.Fatalf("usage prints\n%s", strings.Join(lines, "\n"))
		}
	}
}

func TestAnEmptyBillNamesItsPeriod(t *testing.T) {
	d := newDesk(t, "", "")
	month := time.Now().UTC().AddDate(0, -2, 0).Format("2006-01")
	d.expect(0, "usage --period "+month, "Found no usage in "+month+".")
	d.expect(0, "usage --previous", "Found no usage in the previous period.")
	d.expect(0, "usage", "Found no usage in the present period.")
}

func TestInspectShowsWhereRequestsWithoutAKeyAreCounted(t *testing.T) {
	d := newDesk(t, "{username: alice}", "expressions: {custom_key: 'http.queries.shop + http.queries.item'}")
	d.expect(2, "inspect --ip 192.0.2.1", "Found no counters", "takes its key from")
	d.charge(time.Now(), "shop", identity.OfIP("192.0.2.1"), 100, monthly)
	d.charge(time.Now(), "shop", alice, 100, monthly)
	for _, line := range []string{"inspect --ip 192.0.2.1", "inspect alice"} {
		d.expect(1, line, "is being refused", "refuses for", "takes its key from")
	}
	d.expect(0, "inspect alice --query shop=a --query item=b")
}

func TestInspectShowsUnusedLimitsAfterUsedOnes(t *testing.T) {
	d := newDesk(t, "{username: alice, id: "+alice.Value+", tags: ['group:pro']}",
		"group_limits: [{group: pro, limit: [1000]}], rules: [{name: calls, limit: [10], period: day}]")
	d.expect(0, "inspect alice", "has used nothing", "group pro", "1000   0     1000       -", "rule calls")

	d.file = strings.Replace(d.file, "rules: [", "rules: [{name: by-ip, identifier: ip, limit: [5], period: day}, ", 1)
	d.charge(time.Now(), "shop", alice, 1, monthly)
	var r quota.Report
	must(t, json.Unmarshal([]byte(d.expect(2, "inspect alice --json", "give --ip")), &r))
	if len(r.Limits) != 2 || r.Limits[0].Unused || !r.Limits[1].Unused || r.Limits[1].Rule != "calls" {
		t.Errorf("the limits are %+v", r.Limits)
	}
}

func TestInspectShowsOnlySomeOfManyUnusedLimits(t *testing.T) {
	d := newDesk(t, "{username: alice}", "")
	d.file += "\nroutes:\n"
	for i := range 30 {
		d.file += fmt.Sprintf("- {name: r%d, plugins: [{name: rate-limiting-go, config: "+
			"{namespace: n%[1]d, identifier: ip, limit: [5], period: day}}]}\n", i)
	}
	text := d.expect(2, "inspect --ip 192.0.2.1", "Of 30 unused limits, this shows the first 20.")
	if shown := strings.Count(text, "WINDOW"); shown != 20 {
		t.Errorf("it shows %d", shown)
	}
}

func TestWithOnlyRedisACurrencyIsWhatTheServersHavePosted(t *testing.T) {
	d := newDesk(t, "", "")
	d.flags = strings.TrimPrefix(d.flags, " --file -")
	d.charge(time.Now(), "shop", alice, 1, monthly)
	d.charge(time.Now(), "calls", username("bob"), 1, monthly)
	d.postCurrency("USD", "shop")
	d.expect(2, "grant alice 50", "nothing was granted", "write 50USD")
	d.expect(2, "grant alice 50EUR", "found no such limit")
	d.expect(0, "grant alice 50USD", "Granted 50.00 USD")
	d.expect(0, "grant bob 50", "Granted 50 to")
	d.expect(2, "inspect alice", "50.0001 USD")
	for _, line := range []string{"usage", "top", "reset alice --dry-run"} {
		d.expect(0, line, "50.0001 USD")
	}
	d.expect(0, "usage --csv", ",USD\n")
}

func TestCurrenciesThatCannotBeReadAreAnError(t *testing.T) {
	d := newDesk(t, "", "")
	d.flags = strings.TrimPrefix(d.flags, " --file -")
	d.charge(time.Now(), "shop", alice, 43, monthly)
	must(t, d.client.Redis().Set(t.Context(), "rl:activity1:{board}:currencies", "no hash", 0).Err())
	for _, line := range []string{"grant alice 50", "inspect alice", "usage", "top", "reset alice"} {
		d.expect(2, line, "reading which limits count money")
	}
}

func TestAGrantOfMoneyBeforeAnyRequestLeavesItsCurrency(t *testing.T) {
	d := newDesk(t, "", "identifier: ip, on_reply: {llm_tokens: {currency: USD, input: 5, output: 25}}")
	d.expect(0, "grant --ip 192.0.2.1 5USD")
	d.flags = strings.TrimPrefix(d.flags, " --file -")
	d.expect(2, "grant --ip 192.0.2.1 50", "write 50USD")
}
