package spec

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// A saas is kong/examples/saas-plans.yml on two nodes, one by each front end on real Kong.
type saas struct {
	*gatewaytest.Gateway
	t      *testing.T
	config string
	clock  *redisClock
	log    auditFile

	mu     sync.Mutex
	served map[string]int // by the upstream, for each consumer
}

func startSaaS(t *testing.T, syncRate string) *saas {
	t.Helper()
	gatewaytest.SkipOnCompose(t, "starts its own Redis")
	s := &saas{
		t:      t,
		clock:  newRedisClock(t, redistest.New(t, redistest.Options{}).Addr()),
		log:    newAuditFile(),
		served: map[string]int{},
	}
	host, port, _ := strings.Cut(s.clock.Addr().String(), ":")
	s.config = example(t, "saas-plans.yml", "/var/log/kong/requests.log", s.log.path(),
		"strategy: redis",
		fmt.Sprintf("sync_rate: %s\n      redis: {host: %s, port: %s, timeout: 20000}", syncRate, host, port))
	options := harness.Options{
		Nodes:   2,
		Workers: 1,
		Config:  s.config,
		Upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.served[r.Header.Get("X-Consumer-Username")]++
		}),
	}
	if harness.Selected() == harness.Kong {
		options.FrontEnds = frontEnds
	}
	s.Gateway = gatewaytest.Start(t, options)
	return s
}

func keyOf(consumer string) string { return "apikey: " + consumer + "-example-key" }

type quotaUsage struct{ Limit, Used, Remaining, Reset int64 }

// awaitUsage waits until both nodes tell a consumer this of its monthly quota, and returns when it turns.
func (s *saas) awaitUsage(consumer string, limit, used int64) time.Time {
	s.t.Helper()
	var got quotaUsage
	for node := range s.Nodes {
		s.Eventually(fmt.Sprintf("%s has used %d of %d", consumer, used, limit), func() bool {
			got = decodeJSON[struct{ Limits []quotaUsage }](s.On(node).Get("/v1/usage",
				keyOf(consumer)).Expect(200).Body).Limits[0]
			return got == quotaUsage{limit, used, max(limit-used, 0), got.Reset}
		})
	}
	return time.Unix(got.Reset, 0)
}

// spend sends requests until both nodes refuse them, and returns how many passed.
func (s *saas) spend(consumer string) (admitted int64) {
	s.t.Helper()
	for node := range s.Nodes {
		for s.On(node).Get("/v1/orders", keyOf(consumer)).Status == http.StatusOK {
			admitted++
		}
		if r := s.On(node).Get("/v1/orders", keyOf(consumer)).Expect(402); !strings.Contains(r.Body, "monthly quota") {
			s.t.Errorf("the refusal is %s", r.Body)
		}
	}
	return admitted
}

func (s *saas) ctl(args ...string) string {
	s.t.Helper()
	return ctl(s.t, 0, append(args, "--file", kongFile(s.t, s.config))...)
}

func (s *saas) thresholds() []int { return s.log.thresholds(s.Gateway) }

// lastMonth returns the used column of each client in the report for finance.
func (s *saas) lastMonth() map[string]int {
	s.t.Helper()
	rows, err := csv.NewReader(strings.NewReader(s.ctl("usage", "--previous", "--csv", "--window", "month"))).ReadAll()
	s.Must(err)
	used := map[string]int{}
	for _, row := range rows[1:] {
		if n, _ := strconv.Atoi(row[slices.Index(rows[0], "used")]); n > 0 {
			used[row[slices.Index(rows[0], "identity")]] = n
		}
	}
	return used
}

func TestExampleSaaSPlans(t *testing.T) {
	for mode, tc := range map[string]struct {
		syncRate  string
		overshoot int64
	}{"synchronous": {"-1", 0}, "batched": {"0.05", 6}} {
		t.Run(mode, func(t *testing.T) {
			inParallel(t)
			s := startSaaS(t, tc.syncRate)
			spendUpTo := func(limit, used int64) int64 {
				t.Helper()
				used += s.spend("fay")
				if used < limit || used > limit+tc.overshoot {
					t.Fatalf("%d of %d were admitted", used, limit)
				}
				s.awaitUsage("fay", limit, used)
				return used
			}

			turn := s.awaitUsage("fay", 100, 0)
			if berlin, _ := time.LoadLocation("Europe/Berlin"); turn.In(berlin).Format("02 15:04") != "01 00:00" {
				t.Errorf("fay's month turns at %v", turn.In(berlin))
			}
			newYork, _ := time.LoadLocation("America/New_York")
			if s.awaitUsage("pia", 100_000, 0).In(newYork).Format("02 15:04") != "17 00:00" {
				t.Error("pia's month does not turn on her billing day")
			}

			s.awaitUsage("tom", 250_000, 0)

			// One member's requests count for the whole organisation, against its own limit.
			s.Send(3, "/v1/orders", keyOf("acme-web"))
			s.Send(2, "/v1/orders", keyOf("acme-batch"))
			s.awaitUsage("acme-web", 8_000_000, 5)

			expectStatuses(t, s.Flood(60, 6, get("/v1/orders", keyOf("fay"))), harness.Tally{200: 60})
			used := spendUpTo(100, 60)
			s.Eventually("each threshold is told", func() bool { return len(s.thresholds()) >= 3 })

			s.ctl("grant", "fay", "20")
			s.awaitUsage("fay", 120, used)
			used = spendUpTo(120, used)

			s.Eventually("the grant has armed the last threshold again", func() bool {
				return len(s.thresholds()) >= 4
			})

			s.config = strings.Replace(s.config, "tags: []", `tags: ["group:pro"]`, 1)
			s.Load(s.config)
			expectStatuses(t, s.Send(10, "/v1/orders", keyOf("fay")), harness.Tally{200: 10})
			s.awaitUsage("fay", 100_020, used+10)
			if told := s.thresholds(); !slices.Equal(told, []int{50, 80, 100, 100}) {
				t.Errorf("the log tells of the thresholds %v", told)
			}

			s.mu.Lock()
			served := map[string]int{"fay": s.served["fay"], "org:acme": s.served["acme-web"] + s.served["acme-batch"]}
			s.mu.Unlock()
			s.clock.set(turn.Add(time.Minute))
			s.awaitUsage("fay", 100_000, 0) // the grant has ended with the month
			s.Get("/v1/orders", keyOf("fay")).Expect(200)
			s.awaitUsage("fay", 100_000, 1)
			if billed := s.lastMonth(); !maps.Equal(billed, served) {
				t.Errorf("last month's usage is %v, and the upstream served %v", billed, served)
			}
		})
	}
}

func TestAMalformedTagFailsNoRequest(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "names its namespace in tags, and the harness renames namespaces there")
	gw := gatewaytest.Load(t, keyedAPI(hourly(2)+", namespace: tagged")+
		`  - {username: tom, tags: ["limit:tagged:3600=many", "tz:Mars", "billing-day:0"], `+
		`keyauth_credentials: [{key: tom}]}
  - {username: una, tags: ["limit:tagged:3600=3"], keyauth_credentials: [{key: una}]}`)
	gw.ExpectAdmitted(2, "/a", "apikey: tom")
	gw.ExpectAdmitted(3, "/a", "apikey: una")
}
