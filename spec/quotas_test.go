package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness/gatewaytest"
)

// A reportedUsage is one window in the answer at usage_path.
type reportedUsage struct {
	Limit, Used, Remaining, Reset int64
	Period                        string
	Granted, Overage              int64
	AllowedOverage                int64 `json:"allowed_overage"`
	BannedUntil                   int64 `json:"banned_until"`
}

// usageAt returns the first window of the report at a usage_path.
func usageAt(gw *gatewaytest.Gateway, path string, headers ...string) reportedUsage {
	return decodeJSON[struct{ Limits []reportedUsage }](gw.Get(path, headers...).Expect(200).Body).Limits[0]
}

// taggedConsumer is a further consumer for keyedAPI, whose key is its name.
func taggedConsumer(name string, tags ...string) string {
	return fmt.Sprintf("  - {username: %s, tags: ['%s'], keyauth_credentials: [{key: %[1]s}]}\n",
		name, strings.Join(tags, "', '"))
}

// inTaggedModes is inRedisModes for a spec whose tags name its namespace.
func inTaggedModes(t *testing.T, spec func(t *testing.T, mode string)) {
	gatewaytest.SkipOnCompose(t, "names its namespace in tags, and the harness renames namespaces there")
	inRedisModes(t, func(t *testing.T, mode string) { spec(t, mode+", namespace: api, usage_path: /c") })
}

func expectTurn(t *testing.T, usage reportedUsage, zone, layout, want string) {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	if got := time.Unix(usage.Reset, 0).In(location).Format(layout); got != want {
		t.Errorf("the period turns at %s in %s, want %s", got, zone, want)
	}
}

func TestAWeekStartsOnMonday(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		const common = "limit: [3], timezone: America/Denver, usage_path: /c, identifier: ip, namespace: week, "
		gw := gatewaytest.Load(t, openAPI(common+"period: week"+mode))
		gw.Send(2, "/a")
		expectTurn(t, usageAt(gw, "/c"), "America/Denver", "Monday 15:04", "Monday 00:00")

		gw.Load(openAPI(common + "window_size: [604800], window_type: fixed, calendar: true" + mode))
		gw.ExpectAdmitted(1, "/a")
	})
}

func TestATagOrAGroupSetsARule(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI(hourly(1000)+mode+`, rules: [
      {name: search, routes: [a], `+hourly(2)+`, group_limits: [{group: premium, limit: [3]}]}]`)+
			taggedConsumer("big", "limit:api:search:3600=4"))
		gw.ExpectAdmitted(2, "/a", "apikey: alice")
		gw.ExpectAdmitted(3, "/a", "apikey: pam")
		gw.ExpectAdmitted(4, "/a", "apikey: big")
		gw.Get("/b", "apikey: big").Expect(200, "RateLimit-Limit: 1000")
	})
}

func TestOverageIsServedAndCounted(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI("limit: [3], period: month, overage: 2"+mode+`, group_limits: [
      {group: premium, limit: [1], overage: -1}, {group: silver, limit: [2], overage: 0}]`))
		gw.ExpectAdmitted(5, "/a", "apikey: alice")
		gw.ExpectAdmitted(2, "/a", "apikey: sam")
		for range 20 {
			gw.Get("/a", "apikey: pam").Expect(200, "RateLimit-Remaining: 0")
		}
		for consumer, want := range map[string]reportedUsage{
			"alice": {Limit: 3, Used: 5, Overage: 2, AllowedOverage: 2},
			"pam":   {Limit: 1, Used: 20, Overage: 19, AllowedOverage: -1},
			"sam":   {Limit: 2, Used: 2},
		} {
			gw.Eventually(fmt.Sprintf("%s is told %+v", consumer, want), func() bool {
				got := usageAt(gw, "/c", "apikey: "+consumer)
				want.Reset = got.Reset
				want.Period = "month"
				return got == want
			})
		}
	})
}

func TestALimitOfZeroServesOnlyGrants(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		config := keyedAPI(
			"limit: [0], period: month, counter_key: consumer.username, header_styles: [kong, ietf]"+mode+
				", redis: {host: '${REDIS_HOST}', port: ${REDIS_PORT}}, group_limits: [{group: premium, limit: [5]}]",
		) +
			taggedConsumer(
				"suspended",
				"group:premium",
				"limit:api:month=0",
			)
		gw := gatewaytest.Load(t, config)
		gw.Get("/a", "apikey: suspended").Expect(429, "RateLimit-Limit: 0", "Retry-After:")
		gw.Get("/a", "apikey: alice").Expect(429, "RateLimit-Limit: 0", "Retry-After:")

		host, port, _ := strings.Cut(gw.RedisAddr, ":")
		file := strings.NewReplacer("${REDIS_HOST}", host, "${REDIS_PORT}", port).Replace(config)
		ctl(t, 0, "grant", "alice", "3", "--file", kongFile(t, file))
		gw.Eventually("the grant is known", func() bool { return usageAt(gw, "/c", "apikey: alice").Granted == 3 })
		for range 3 {
			gw.Eventually("a granted request passes", func() bool {
				return gw.Get("/a", "apikey: alice").Status == 200
			})
		}
		gw.Get("/a", "apikey: alice").Expect(429)
	})
}

func TestTheUsageReportTellsOfABan(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI(hourly(1)+mode+", ban_seconds: 7200"))
		gw.ExpectAdmitted(1, "/a", "apikey: alice")
		gw.Eventually("the ban is reported", func() bool {
			return usageAt(gw, "/c", "apikey: alice").BannedUntil > time.Now().Unix()+7000
		})
	})
}

const byOrganisation = `limit: [2], period: month, identifier: tag, tag_prefix: "org:"`

func TestAnOrganisationsPlanStandsOnce(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, keyedAPI(byOrganisation+mode+`, group_limits: [
      {group: acme, tags: ["org:acme"], limit: [5], billing_day: 17, timezone: Asia/Tokyo}]`)+
			taggedConsumer("web", "org:acme")+taggedConsumer("batch", "org:acme", "billing-day:3"))
		gw.Send(2, "/a", "apikey: batch")
		gw.ExpectAdmitted(3, "/a", "apikey: web")
		expectTurn(t, usageAt(gw, "/c", "apikey: batch"), "Asia/Tokyo", "02 15:04", "17 00:00")
		gw.ExpectAdmitted(2, "/a", "apikey: alice")
	})
}

// awaitThresholds waits until a log tells of exactly these thresholds, in any order.
func awaitThresholds(t *testing.T, gw *gatewaytest.Gateway, log auditFile, want ...int) {
	t.Helper()
	var got []int
	gw.Eventually(fmt.Sprint("the log has the thresholds ", want), func() bool {
		got = log.thresholds(gw)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the log has the thresholds %v, want %v", got, want)
	}
}

// thresholds returns those that the log tells of, from the lowest.
func (f auditFile) thresholds(gw *gatewaytest.Gateway) (found []int) {
	type entry struct {
		Record struct{ Threshold int } `json:"rate_limiting"`
	}
	for line := range strings.Lines(f.text(gw)) {
		if strings.HasSuffix(line, "\n") && decodeJSON[entry](line).Record.Threshold > 0 {
			found = append(found, decodeJSON[entry](line).Record.Threshold)
		}
	}
	return slices.Sorted(slices.Values(found))
}

func TestWarningsFollowAnUpgradeAndIgnoreAMemberWithoutThePlan(t *testing.T) {
	inTaggedModes(t, func(t *testing.T, mode string) {
		log := newAuditFile()
		config := func(plan string) string {
			return log.addedTo(keyedAPI(byOrganisation+mode+`, notify_at: [50, 100],
      group_limits: [{group: small, limit: [10]}, {group: large, limit: [30]}]`) +
				taggedConsumer("web", "org:acme", "group:"+plan) + taggedConsumer("stray", "org:acme"))
		}
		gw := gatewaytest.Load(t, config("small"))
		gw.Send(3, "/a", "apikey: web")
		gw.Eventually("every node has the count", func() bool { return usageAt(gw, "/c", "apikey: web").Used == 3 })
		gw.Get("/a", "apikey: stray").Expect(429)
		gw.ExpectAdmitted(7, "/a", "apikey: web")
		awaitThresholds(t, gw, log, 50, 100)

		gw.Load(config("large"))
		statuses := gw.Send(25, "/a", "apikey: web")
		if statuses[200] < 20 {
			t.Fatalf("after the upgrade the statuses are %v", statuses)
		}
		awaitThresholds(t, gw, log, 50, 50, 100, 100)
	})
}
