package spec

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestAGrantAddsToTheLongestWindow(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		config := keyedAPI(
			"limit: [100, 3], window_size: [3600, 2592000], window_type: fixed, calendar: true, " +
				"identifier: tag, tag_prefix: 'group:'" + mode,
		)
		gw, op := loadToOperate(t, config)
		gw.Get("/a", "apikey: bob").Expect(200) // which shows that the ids are those that the file implies
		awaitSync(gw)
		op.once(0, "grant alice 2", "Granted 2 to consumer alice", "5 (2 granted)") // before her first request
		gw.ExpectAdmitted(5, "/a", "apikey: alice")

		gw.ExpectAdmitted(3, "/a", "apikey: pam")
		op.once(0, "grant pat 4", "Granted 4 to tag group:premium")
		gw.Eventually("the grant reaches the node", func() bool {
			return gw.On(0).Get("/a", "apikey: pam").Status == 200
		})
		gw.On(0).ExpectAdmitted(3, "/a", "apikey: pam")
		op.once(2, "grant nobody 4")
	})
}

// The windows are short so that a period ends. A busy machine may spread the traffic over two of them, so
// the bills of all periods are added up.
func TestUsageEqualsWhatTheUpstreamServed(t *testing.T) {
	inParallel(t)
	const window = 5 * time.Second
	const config = `
services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: exact, paths: [/exact], strip_path: false,
         plugins: [{name: rate-limiting-go, config: {namespace: exact, limit: [60], window_size: [5]}}]}
      - {name: batched, paths: [/batched], strip_path: false,
         plugins: [{name: rate-limiting-go,
           config: {namespace: batched, limit: [60], window_size: [5], sync_rate: 0.1}}]}
plugins: [{name: key-auth}]` + customers
	var mu sync.Mutex
	served := map[string]int{}
	gw := gatewaytest.Start(
		t,
		harness.Options{
			Nodes:  2,
			Redis:  true,
			Config: config,
			Upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				if consumer := r.Header.Get("X-Consumer-Username"); consumer != "" {
					served[consumer+r.URL.Path]++
				}
			}),
		},
	)
	args := append([]string{"usage", "--previous", "--csv"}, operate(t, gw, config).sources[0]...)

	harness.NextWindow(window)
	for _, path := range []string{"/exact", "/batched"} {
		gw.Flood(100, 4, harness.Request{Path: path, Headers: []string{"apikey: alice"}})
		gw.Send(7, path, "apikey: bob")
	}
	awaitSync(gw)

	bills := map[[2]string]int{} // by client and namespace, and by start
	for last := time.Now().Truncate(window).Add(window); ; harness.NextWindow(window) {
		done := time.Now().After(last)
		rows, err := csv.NewReader(strings.NewReader(ctl(t, 0, args...))).ReadAll()
		gw.Must(err)
		for _, row := range rows[1:] {
			bills[[2]string{row[0] + "/" + row[3], row[7]}], err = strconv.Atoi(row[10])
			gw.Must(err)
		}
		if done {
			break
		}
	}
	billed := map[string]int{}
	for key, used := range bills {
		billed[key[0]] += used
	}
	mu.Lock()
	defer mu.Unlock()
	if !maps.Equal(billed, served) || len(served) != 4 {
		t.Errorf("billed %v, and the upstream served %v", billed, served)
	}
}

func TestClosedPeriodsOutlastAResetAndKeepTheirNames(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI(hourly(1)))
		clock := newRedisClock(t, gw.RedisAddr)
		redis := fmt.Sprintf(", redis: {host: 127.0.0.1, port: %d, timeout: 20000}", clock.Addr().(*net.TCPAddr).Port)
		const id = "username: bob, id: 22222222-2222-4222-8222-222222222222, tags: ['tz:Asia:Tokyo'],"
		config := keyedAPI("namespace: plans, limit: [3], period: month, overage: -1" + mode + redis)
		config = strings.Replace(config, "username: bob,", id, 1)

		// Redis expires keys by its true time, so the months lie ahead.
		now := time.Now().UTC()
		month := func(n int) time.Time {
			return time.Date(now.Year(), now.Month()+time.Month(n), 10, 0, 0, 0, 0, time.UTC)
		}
		for n, name := range []string{"bob", "robert", "rob"} {
			clock.set(month(n))
			gw.Load(strings.Replace(config, "username: bob,", "username: "+name+",", 1))
			gw.Eventually("the node is in the new month", func() bool {
				return gw.On(0).Get("/a", "apikey: alice").Int("RateLimit-Remaining") > 0
			})
			gw.On(0).Send(5-n, "/a", "apikey: bob")
			awaitSync(gw)
		}

		op := operateWith(t, gw, strings.Replace(config, "username: bob,", "username: rob,", 1))
		op.once(0, "reset rob")
		op.expect(0, "usage --csv --period "+month(0).Format("2006-01"), "\nbob,consumer,", ",3,5,2,\n")
		op.expect(0, "usage --csv --period "+month(1).Format("2006-01"), "\nrobert,consumer,", ",3,4,1,\n")
		op.expect(0, "usage rob --csv --previous", "\nrobert,consumer,", "T15:00:00Z,3,4,1,\n")
		op.expect(0, "inspect rob", "EARLIER", month(0).Format("2006-01")+"-01")
		op.fails("usage --period "+month(5).Format("2006-01"), "has not begun")
		op.fails("usage --period "+month(-20).Format("2006-01"), "keeps the last 13 periods")
	})
}

func TestRowsThatRedisCannotHaveAreSaidToBeMissing(t *testing.T) {
	const rule = ", rules: [{name: exports, limit: [9], window_size: [2592000], window_type: fixed}]"
	inEachShop(t, "limit: [3], period: month"+rule, func(_ *testing.T, s shop) {
		lastMonth := time.Now().AddDate(0, 0, -time.Now().Day()).Format("2006-01")
		for _, line := range []string{
			"usage --previous", "usage --previous --json", "usage --csv --period " + lastMonth,
		} {
			s.op.fails(line, "The rows of the rule exports in namespace shop, per month, are incomplete")
		}
		s.Get("/a", "apikey: alice").Expect(200)
		awaitSync(s.Gateway)
		s.op.expect(0, "usage --previous --rule=")
		s.op.expect(0, "usage", "exports")
		s.op.fails("usage --namespace shopp", "has no such limit")
	})
}

func TestAGrantGoesOnlyToALimitThatTheConfigHas(t *testing.T) {
	gw, _ := loadToOperate(t, keyedAPI("namespace: old, limit: [3], period: month"))
	gw.Get("/a", "apikey: alice").Expect(200)
	config := keyedAPI("namespace: new, limit: [2], period: month")
	gw.Load(config)
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
	op := operate(t, gw, config)
	op.fails("grant alice 1 --namespace old", "has no namespace old")
	op.once(0, "grant alice 1", "namespace new")
	gw.ExpectAdmitted(1, "/a", "apikey: alice")
}

func TestUsageAndTopScanThroughAProxyThatLetsThem(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "connects to Redis")
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
	proxy.Refuse("hello", "client", "select", "script", "command", "info")
	host, port, _ := net.SplitHostPort(proxy.Addr())
	config := keyedAPI(hourly(5) + ", redis: {connection_is_proxied: true, host: " + host + ", port: " + port + "}")
	gw := gatewaytest.Load(t, config)
	gw.Send(2, "/a", "apikey: alice")
	op := operateWith(t, gw, config)
	op.expect(0, "usage --csv", "\nalice,", ",5,2,0,\n")
	op.expect(0, "top", "alice", "40%")

	proxy.Refuse("hello", "client", "select", "script", "command", "info", "scan")
	op.fails("usage", "Name each server behind the proxy")
	op.expect(0, "inspect alice", "within its limits")
	op.once(0, "reset alice", "Cleared 1 counter")
}
