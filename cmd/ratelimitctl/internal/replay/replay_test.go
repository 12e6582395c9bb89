package replay_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/cmd/ratelimitctl/internal/replay"
	"rate-limiting-go/plugin/facts"
)

const newYear = 1767225600000 // 2026, in Unix milliseconds

// line is the record of a request that began so many milliseconds into the year. Fields replace its own.
func line(at int, consumer string, fields ...string) string {
	const usual = `"client_ip":"192.0.2.1","route":{"id":"r1","name":"orders"},"service":{"id":"s1","name":"shop"},` +
		`"request":{"method":"GET","uri":"/"}`
	who := fmt.Sprintf(`"consumer":{"id":"id-%s","username":%[1]q}`, consumer)
	all := strings.Join(append([]string{usual, who}, fields...), ",")
	return fmt.Sprintf(`{"started_at":%d,%s}`+"\n", newYear+at, all)
}

func global(fields string) string {
	return "plugins: [{name: rate-limiting-go, config: {" + fields + "}}]\n"
}

func options(t testing.TB, config string, log io.Reader) replay.Options {
	t.Helper()
	file, err := kongfile.Read("kong.yml", strings.NewReader(config))
	if err != nil {
		t.Fatal(err)
	}
	file.Env = os.LookupEnv
	kong, err := gateway.Read(file, "")
	if err != nil {
		t.Fatal(err)
	}
	return replay.Options{File: file, Gateway: kong, Logs: []*konglog.Log{konglog.Open("log", log)}, Lookahead: 100}
}

func run(t *testing.T, config string, lines ...string) *replay.Report {
	t.Helper()
	report, err := replay.Run(t.Context(), options(t, config, strings.NewReader(strings.Join(lines, ""))))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func at(times ...int) (lines []string) {
	for _, ms := range times {
		lines = append(lines, line(ms, "ada"))
	}
	return lines
}

func TestOutcomes(t *testing.T) {
	const (
		twoASecond = "limit: [2], window_size: [1], "
		throttled  = "limit: [1], window_size: [1], window_type: fixed, throttling: {enabled: true, interval: 1, "
	)
	for _, tc := range []struct {
		fields           string
		times            []int
		refused, delayed int
	}{
		{twoASecond + "window_type: fixed", []int{800, 900, 999, 1000, 1100}, 1, 0},
		{twoASecond + "window_type: fixed", []int{1000, 800, 1100, 900}, 0, 0}, // logged as they ended
		{twoASecond + "window_type: fixed, dry_run: true", []int{0, 1, 2}, 1, 0},
		{twoASecond + "window_type: sliding", []int{800, 900, 999, 1000, 1001}, 2, 0},
		{twoASecond + "disable_penalty: false", []int{800, 900, 999, 1000, 1500}, 3, 0},
		{twoASecond + "window_type: sliding_log", []int{800, 900, 1500, 1800}, 1, 0},
		{twoASecond + "window_type: token_bucket", []int{0, 0, 499, 500}, 1, 0},
		{twoASecond + "window_type: leaky_bucket, burst_size: [2]", []int{0, 0, 0, 0}, 1, 2},
		{throttled + "retry_times: 2}", []int{0, 1, 2, 3}, 1, 2},
		{throttled + "retry_times: 9, queue_limit: 1}", []int{0, 1, 2, 1500}, 1, 2},
	} {
		r := run(t, global(tc.fields), at(tc.times...)...)
		if r.Refused != tc.refused || r.Delayed != tc.delayed || r.Requests != len(tc.times) {
			t.Errorf("%s at %v: %d refused and %d delayed of %d", tc.fields, tc.times, r.Refused, r.Delayed, r.Requests)
		}
	}
}

func TestKongsPrecedence(t *testing.T) {
	scopes := []string{
		"consumer: ada, route: orders, service: shop",
		"consumer: ada, route: orders",
		"consumer: ada, service: s1",
		"route: r1, service: shop",
		"consumer: id-ada",
		"route: orders",
		"service: shop",
		"enabled: true",
	}
	for first := range scopes {
		config := "plugins:\n- {name: rate-limiting-go, consumer: bea, route: orders, config: {limit: [99], " +
			"window_size: [1]}}\n"
		for i := len(scopes) - 1; i >= first; i-- {
			config += fmt.Sprintf("- {name: rate-limiting-go, %s, config: {limit: [%d], window_size: [1]}}\n",
				scopes[i], i+1)
		}
		if r := run(t, config, at(0)...); len(r.Limits) != 1 || r.Limits[0].Windows[0].Limit != int64(first+1) {
			t.Errorf("want the instance with %s, got %+v", scopes[first], r.Limits)
		}
	}
}

func TestANamespaceIsOneLimit(t *testing.T) {
	const plugin = "- {name: rate-limiting-go, route: %s, config: {limit: [1], window_size: [1], namespace: %s}}\n"
	lines := []string{line(0, "ada"), line(1, "ada", `"route":{"name":"refunds"}`)}
	for namespace, want := range map[string]int{"shared": 1, "null": 0} {
		r := run(t, fmt.Sprintf("plugins:\n"+plugin+plugin, "orders", namespace, "refunds", namespace), lines...)
		if r.Refused != want || len(r.Limits) != 2-want {
			t.Errorf("namespace %s: %d refused by %d limits", namespace, r.Refused, len(r.Limits))
		}
	}
}

// Each node of DB-less Kong makes up its own id for a route that has no name.
func TestUnnamedRoutesCountAsInThePlugin(t *testing.T) {
	route := func(id, protocol, service string) string {
		return line(0, "ada",
			fmt.Sprintf(`"route":{"id":%q,"paths":["/a"],"protocols":[%q]}`, id, protocol),
			fmt.Sprintf(`"service":{"id":%q,"name":%[1]q}`, service))
	}
	lines := []string{
		route("1", "http", "shop"),
		route("2", "http", "shop"),
		route("3", "https", "shop"),
		route("4", "http", "bank"),
	}
	r := run(t, global("limit: [1], window_size: [1], identifier: route"), lines...)
	if r.Refused != 1 || r.Limits[0].ClientsSeen != 3 || r.Limits[0].Clients[0].Client != "route /a" {
		t.Errorf("by route: %+v", r.Limits)
	}

	const limited = "{paths: [/a], protocols: [%s], plugins: [{name: rate-limiting-go, config: {limit: [%d], " +
		"window_size: [1]}}]}"
	config := fmt.Sprintf("services: [{name: shop, routes: ["+limited+", "+limited+"]}]", "http", 1, "https", 5)
	r = run(t, config, lines...)
	if r.Refused != 1 || r.Unlimited != 1 || len(r.Limits) != 2 {
		t.Errorf("on each route: %+v", r)
	}
}

func TestALimitBeforeAuthenticationSeesBadKeys(t *testing.T) {
	const config = `plugins:
- {name: rate-limiting-go-preauth, config: {limit: [4], window_size: [60], identifier: ip}}
- {name: rate-limiting-go, config: {limit: [1], window_size: [60]}}`
	badKey := line(0, "", `"consumer":{"id":""},"latencies":{"proxy":-1},"response":{"status":401}`)
	r := run(t, config, append([]string{badKey, badKey}, at(1, 2, 3)...)...)
	before, after := r.Limits[0], r.Limits[1]
	if r.Refused != 2 || before.Requests != 5 || before.Refused != 1 || after.Requests != 2 || after.Refused != 1 {
		t.Errorf("got %+v", r)
	}
}

// ended is the record of a request that got a status after so many milliseconds.
func ended(at, status, took int) string {
	return line(at, "ada", fmt.Sprintf(`"latencies":{"request":%d},"response":{"status":%d}`, took, status))
}

func costing(at int, cost string) string {
	return line(at, "ada", `"response":{"status":200,"headers":{"x-cost":"`+cost+`"}}`)
}

func TestFieldsThatOnlyTheEngineKnows(t *testing.T) {
	const failures = "on_reply: {statuses: ['401']}"
	const two = "limit: [2], window_size: [1], window_type: fixed, "
	asked := func(uris ...string) (lines []string) {
		for _, uri := range uris {
			lines = append(lines, line(0, "ada",
				`"route":{"id":"r","name":"r","paths":["/plain","~/orgs/(?<org>[^/]+)"]}`,
				`"request":{"headers":{"cookie":"id=1; a=b"},"uri":"`+uri+`"}`))
		}
		return lines
	}
	for _, tc := range []struct {
		fields  string
		lines   []string
		refused int
		peak    int64
	}{
		{two + failures, []string{ended(0, 200, 1), ended(10, 200, 1), ended(20, 401, 1), ended(30, 401, 1),
			ended(40, 200, 1)}, 1, 3},
		{two + failures, []string{ended(0, 200, 50), ended(10, 200, 50), ended(20, 200, 1), ended(70, 200, 1)}, 1, 3},
		{two + "on_reply: {cost_header: X-Cost}", []string{costing(0, "7"), costing(10, "1")}, 1, 8},
		{two + "ban_seconds: 60", at(0, 1, 2, 59_000, 61_000), 2, 3},
		{two + "usage_path: /usage", asked("/usage", "/usage", "/a", "/a"), 0, 2},
		{two + "identifier: query, parameter: key", asked("/?key=a", "/?key=%61", "/?x&key=a", "/?key=b"), 1, 3},
		{two + "identifier: cookie, parameter: id", asked("/", "/", "/"), 1, 3},
		{two + "identifier: uri_capture, parameter: org", asked("/orgs/a", "/orgs/a/x", "/orgs/a", "/orgs/b"), 1, 3},
		{two + "rules: [{name: trial, dry_run: true, routes: [orders], limit: [1], window_size: [1]}]", at(0, 1), 1, 2},
	} {
		r := run(t, global(tc.fields), tc.lines...)
		if r.Refused != tc.refused || r.Limits[0].Clients[0].Rates[0].Peak != tc.peak {
			t.Errorf("%s: refused %d, by %+v", tc.fields, r.Refused, r.Limits)
		}
	}
}

func TestTheFilesTagsGoBeforeTheLogs(t *testing.T) {
	const premium = `"consumer":{"tags":["group:premium"]}`
	config := global("limit: [1], window_size: [1], group_limits: [{group: premium, limit: [5], window_size: [1]}]") +
		"consumers: [{username: promoted, tags: ['group:premium']}, {username: demoted}]"
	var got []string
	r := run(t, config, line(0, "promoted"), line(0, "demoted", premium), line(0, "absent", premium))
	for _, limit := range r.Limits {
		for _, c := range limit.Clients {
			got = append(got, limit.Group+": "+c.Client)
		}
	}
	want := []string{": consumer demoted", "premium: consumer absent", "premium: consumer promoted"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRatesAndTheSuggestion(t *testing.T) {
	var lines []string
	for second := range 200 {
		count := 3
		if second >= 197 {
			count = []int{10, 50, 60}[second-197]
		}
		lines = append(lines, slices.Repeat(at(2000*second), count)...) // idle seconds do not lower the rate
	}
	lines = append(lines, line(400_000, "bea"))
	limit := run(t, global("limit: [5], window_size: [1], window_type: fixed"), lines...).Limits[0]
	c := limit.Clients[0]
	if c.Client != "consumer ada" || c.Refused != 5+45+55 || c.Rates[0] != (replay.Rate{P99: 10, Peak: 60}) {
		t.Errorf("the first client is %+v", c)
	}
	if w := limit.Windows[0]; w.P99 != 10 || w.Suggested != 12 || limit.ClientsRefused != 1 || limit.ClientsSeen != 2 {
		t.Errorf("the limit is %+v", limit)
	}
}

func TestTheSuggestionMakesNoRoomForScrapers(t *testing.T) {
	for _, tc := range []struct {
		name      string
		peaks     []int
		suggested int64
		outliers  int
	}{
		{"one scraper", append(slices.Repeat([]int{25}, 30), 945), 30, 1},
		{"three scrapers", append(slices.Repeat([]int{25}, 30), 945, 900, 200), 30, 3},
		{"a large customer", append(slices.Repeat([]int{25}, 30), 75), 90, 0},
		{"customers among passers-by", append(slices.Repeat([]int{1}, 1000), slices.Repeat([]int{25}, 30)...), 30, 0},
		{"too few to tell", []int{5, 100}, 120, 0},
	} {
		var lines []string
		for i, peak := range tc.peaks {
			lines = append(lines, slices.Repeat([]string{line(i, fmt.Sprint("client", i))}, peak)...)
		}
		w := run(t, global("limit: [60], window_size: [60]"), lines...).Limits[0].Windows[0]
		if w.Suggested != tc.suggested || w.Outliers != tc.outliers {
			t.Errorf("%s: the window is %+v", tc.name, w)
		}
	}
}

func TestThePeakIsTheLowestLimitThatRefusesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for round := range 20 {
		var times []int
		for range 100 {
			times = append(times, random.IntN(5000))
		}
		with := func(limit int64) *replay.Report {
			algorithm := []string{"fixed", "sliding"}[round%2]
			fields := fmt.Sprintf("limit: [%d], window_size: [1], window_type: %s", limit, algorithm)
			return run(t, global(fields), at(times...)...)
		}
		if peak := with(1).Limits[0].Clients[0].Rates[0].Peak; with(peak).Refused != 0 || with(peak-1).Refused == 0 {
			t.Errorf("round %d: the peak is %d", round, peak)
		}
	}
}

func TestWhatCannotBeReplayed(t *testing.T) {
	const limit = "limit: [1], window_size: [1], "
	resource := "kind: KongPlugin\nplugin: rate-limiting-go\nconfig: {" + limit + "}\nmetadata: {name: "
	var oneNode string
	for i := range 200 {
		oneNode += line(i, "ada")
	}
	for _, tc := range []struct{ config, log, want string }{
		{global(limit), "\n", "empty"},
		{global(limit), line(0, "ada", `"route":null`), "no request"},
		{"plugins: [{name: rate-limiting-go, route: odrers, config: {" + limit + "}}]", line(0, "ada"),
			"no instance in kong.yml applies"},
		{global(limit), oneNode + oneNode, "pass each node's log by itself"},
		{global(limit + "identifier: header, header_name: X"), line(0, "ada"),
			"log:1: a limit depends on the header X"},
		{global(limit + "identifier: body, parameter: email"), line(0, "ada", `"request":{"headers":{}}`),
			"the request's body"},
		{global(limit + "expressions: {cost: '1 +'}"), line(0, "ada"), "expressions.cost: syntax error"},
		{global(limit + "identifier: jwt_claim"), line(0, "ada"), konglog.CustomField(facts.Token)},
		{global(limit + "identifier: ip"), line(0, "ada", `"client_ip":""`), "client_ip"},
		{global(limit + "bypass: {header_name: X, header_value: '{vault://aws/x}'}"), "", "bypass.header_value"},
		{resource + "a}\n---\n" + resource + "b}", "", "one resource at a time"},
		{"plugins: [{name: rate-limiting-go, consumer_group: gold, config: {" + limit + "}}]", "", "group_limits"},
	} {
		_, err := replay.Run(t.Context(), options(t, tc.config, strings.NewReader(tc.log)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want an error with %q", tc.config, err, tc.want)
		}
	}
}

// heapWhileReplaying streams so many requests of so many clients, 1000 a second, and returns the
// live heap when the last has been read.
func heapWhileReplaying(t testing.TB, lines, clients, lookahead int) (bytes int64) {
	log, out := io.Pipe()
	defer log.Close()
	go func() {
		buffered, random := bufio.NewWriter(out), rand.New(rand.NewPCG(7, 8))
		for i := range lines {
			fmt.Fprint(buffered, line(i-random.IntN(50), fmt.Sprint(random.IntN(clients))))
		}
		out.CloseWithError(buffered.Flush())
	}()
	opts := options(t, global("limit: [5, 100], window_size: [1, 60]"), log)
	opts.Lookahead = lookahead
	opts.Progress = func(records int) {
		if records == lines {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			bytes = int64(stats.HeapAlloc)
		}
	}
	if r, err := replay.Run(t.Context(), opts); err != nil || r.Requests != lines || bytes == 0 {
		t.Fatalf("%v, with a heap of %d", err, bytes)
	}
	return bytes
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	const short, long = 10_000, 50_000
	growth := heapWhileReplaying(t, long, 100, 1000) - heapWhileReplaying(t, short, 100, 1000)
	if growth > 2*(long-short) {
		t.Errorf("%d more lines took %d more bytes", long-short, growth)
	}
}

func BenchmarkMemory(b *testing.B) {
	for _, size := range [][2]int{{250_000, 1000}, {1_000_000, 1000}, {4_000_000, 1000}, {1_000_000, 100_000}} {
		b.Run(fmt.Sprintf("lines=%d/clients=%d", size[0], size[1]), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(heapWhileReplaying(b, size[0], size[1], replay.DefaultLookahead))/1e6, "heap-MB")
			}
		})
	}
}
