package importer_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/importer"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/test/redistest"
)

const (
	none = "00000000-0000-0000-0000-000000000000"
	id1  = "11111111-1111-4111-8111-111111111111"
	id2  = "22222222-2222-4222-8222-222222222222"
)

var ada = gateway.DerivedID(gateway.Consumers, "ada")

// A world is a Redis, and a file that has been migrated.
type world struct {
	testing.TB
	job importer.Job
}

func newWorld(t testing.TB, opts migrate.Options, text string) *world {
	t.Helper()
	w := &world{TB: t}
	server, err := redistest.Start(redistest.Options{})
	w.must(err)
	t.Cleanup(server.Close)
	client := redisconn.New(redisconn.Options{Addr: server.Addr()}, nil)
	t.Cleanup(func() { client.Close() })

	f, err := kongfile.Read("kong.yml", strings.NewReader("_format_version: '3.0'\n"+text))
	w.must(err)
	migrate.File(f, opts)
	f.Env = func(string) (string, bool) { return "", false }
	kong, err := gateway.Read(f, "")
	w.must(err)
	w.job = importer.Job{From: client, To: client, Instances: kong.Instances, Kong: kong}
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// thisYear is the start of the running year, as the bundled plugin writes it.
func thisYear() int64 {
	return time.Date(time.Now().UTC().Year(), 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
}

func yearKey(route, service, identifier string) string {
	return fmt.Sprintf("ratelimit:%s:%s:%s:%d:year", route, service, identifier, thisYear())
}

func (w *world) set(name string, count any) {
	w.must(w.job.From.Redis().Set(w.Context(), name, count, 0).Err())
}

func (w *world) run(counters, added, unmatched int64) *importer.Report {
	w.Helper()
	r := importer.NewReport()
	w.must(w.job.Run(w.Context(), r))
	if r.Counters != counters || r.Added != added || r.Unmatched != unmatched {
		w.Errorf("got %+v, want %d counters, %d added and %d unmatched", r, counters, added, unmatched)
	}
	return r
}

func (w *world) expectUsed(namespace, rule string, who identity.Identity, want int64) {
	w.Helper()
	d, err := redisstore.New(w.job.To, redisstore.Options{}).Inspect(w.Context(),
		limiter.Key{Namespace: namespace, Rule: rule, Kind: who.Kind, Value: who.Value})
	w.must(err)
	if len(d.Windows) != 1 || d.Windows[0].Used != want {
		w.Errorf("%s has %+v in %s, want %d used", who.Kind, d.Windows, namespace, want)
	}
}

// useAdmin gives the import a Kong on Postgres that lists these entities.
func (w *world) useAdmin(lists map[string]string) {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(out).
			Encode(map[string]json.RawMessage{"data": json.RawMessage("[" + lists[r.URL.Path] + "]")})
	}))
	w.Cleanup(server.Close)
	admin, err := kongadmin.New(server.URL, "")
	w.must(err)
	w.job.Kong, err = gateway.Fetch(w.Context(), admin, "")
	w.must(err)
}

func consumer(id string) identity.Identity { return identity.Identity{Kind: "consumer", Value: id} }

const yearly = "plugins: [{name: rate-limiting, config: {year: 20, policy: redis, %s}}]\nconsumers: [{username: ada}]\n"

func TestASecondRunAddsOnlyWhatIsNew(t *testing.T) {
	w := newWorld(t, migrate.Options{}, fmt.Sprintf(yearly, ""))
	w.set(yearKey(none, none, ada), 15)
	w.set(fmt.Sprintf("ratelimit:%s:%[1]s:%s:%d:year", none, ada, thisYear()-1000), 99)
	w.set("ratelimit:of:another:program", 7)
	w.run(1, 15, 0)
	w.run(1, 0, 0)
	w.set(yearKey(none, none, ada), 17)
	w.run(1, 2, 0)
	w.expectUsed("global", "", consumer(ada), 17)
}

func TestEachKindOfClientIsFound(t *testing.T) {
	for _, tc := range []struct {
		settings, identifier string
		want                 identity.Identity
	}{
		{"", "203.0.113.7", identity.OfIP("203.0.113.7")},
		{"", "ldap:ada", identity.OfCredential("ldap:ada")},
		{"limit_by: ip", "2001:db8::1", identity.OfIP("2001:db8::2")},
		{"limit_by: service", id1, identity.OfService(id1)},
		{"limit_by: path, path: /a", "/a", identity.OfPath("/a")},
		{"limit_by: header, header_name: X-Tenant", "a:b:year", identity.OfHeader("X-Tenant", "a:b:year")},
		{"limit_by: header, header_name: X-Real-IP", "203.0.113.7", identity.OfHeader("X-Real-IP", "203.0.113.7")},
	} {
		t.Run(tc.identifier, func(t *testing.T) {
			w := newWorld(t, migrate.Options{}, fmt.Sprintf(yearly, tc.settings))
			w.set(yearKey(none, none, tc.identifier), 15)
			w.must(w.job.Run(t.Context(), importer.NewReport()))
			w.expectUsed("global", "", tc.want, 15)
		})
	}
}

func TestIdsFromADatabaseNeedTheAdminAPI(t *testing.T) {
	w := newWorld(t, migrate.Options{}, `
services: [{name: shop, plugins: [{name: rate-limiting, config: {year: 20, policy: redis}}]}]
consumers: [{custom_id: acme}]`)
	w.set(yearKey(none, id1, id2), 15)
	w.set(yearKey(id1, none, id2), 9) // of a route whose plugin was not migrated
	w.run(0, 0, 2)
	w.useAdmin(
		map[string]string{
			"/services":  `{"id": "` + id1 + `", "name": "shop"}`,
			"/consumers": `{"id": "` + id2 + `", "custom_id": "acme"}`,
		},
	)
	w.run(1, 15, 1)
	w.expectUsed("service.shop", "", identity.Identity{Kind: "custom_id", Value: "acme"}, 15)
}

func TestAConsumersOwnLimitContinuesTheCommonCount(t *testing.T) {
	w := newWorld(t, migrate.Options{}, `
plugins: [{name: rate-limiting, config: {minute: 5, policy: redis}}]
consumers: [{username: ada, plugins: [{name: rate-limiting, config: {year: 20, policy: redis}}]}]`)
	w.set(yearKey(none, none, ada), 15)
	w.run(1, 15, 0)
	w.expectUsed("global", "", consumer(ada), 15)
}

func TestLimitsThatBecameRulesGetTheirOwnCounts(t *testing.T) {
	w := newWorld(t, migrate.Options{}, fmt.Sprintf(yearly, "")+`
services:
- name: media
  plugins: [{name: response-ratelimiting,
    config: {policy: redis, limits: {videos: {year: 9}, "hd:images": {year: 9}}}}]`)
	media := gateway.DerivedID(gateway.Services, "media")
	w.set(yearKey(none, none, ada), 15)
	for name, count := range map[string]int{"videos": 3, "hd:images": 4} {
		w.set(fmt.Sprintf("response-ratelimit:%s:%s:%s:%d:%s:year", none, media, ada, thisYear(), name), count)
	}
	w.run(3, 22, 0)
	w.expectUsed("global", "", consumer(ada), 15)
	w.expectUsed("global", "response-ratelimiting:media", consumer(ada), 3)
	w.expectUsed("global", "hd:images:media", consumer(ada), 4)
}

func TestAnotherPluginsLimitInTheSameInstanceGetsNothing(t *testing.T) {
	w := newWorld(t, migrate.Options{}, `
plugins:
- {name: rate-limiting, config: {year: 20, policy: redis}}
- {name: rate-limiting-advanced, config: {limit: [99], window_size: [31536000], strategy: redis}}`)
	w.set(yearKey(none, none, ada), 15)
	w.run(1, 15, 0)
	w.expectUsed("global", "rate-limiting", consumer(ada), 15)
}

func TestAShadowIsRaisedAndNotChargedTwice(t *testing.T) {
	w := newWorld(t, migrate.Options{Shadow: true}, fmt.Sprintf(yearly, ""))
	w.set(yearKey(none, none, ada), 15)
	w.must(redisstore.New(w.job.To, redisstore.Options{}).Import(t.Context(), []redisstore.Import{
		{
			Source: "the three requests that the shadow saw too",
			Total:  3,
			Check: limiter.Check{
				Key:     limiter.Key{Namespace: "shadow.global", Kind: "consumer", Value: ada},
				Windows: w.job.Instances[0].Config.Main().Windows,
			},
		},
	}))
	w.run(1, 12, 0)
	w.expectUsed("shadow.global", "", consumer(ada), 15)
}

func TestAnInstanceWithoutANamespaceIsSkippedOnPostgres(t *testing.T) {
	w := newWorld(t, migrate.Options{},
		"plugins: [{name: rate-limiting-go, config: {limit: [20], window_size: [31536000], strategy: redis}}]")
	w.set(yearKey(none, none, id1), 15)
	w.useAdmin(nil)
	if r := w.run(0, 0, 1); len(r.Skipped) != 1 || !strings.Contains(r.Skipped[0], "has no namespace") {
		t.Errorf("skipped %q", r.Skipped)
	}
}

func BenchmarkImport(b *testing.B) {
	const clients = 100_000
	w := newWorld(b, migrate.Options{}, fmt.Sprintf(yearly, "limit_by: ip"))
	pipe := w.job.From.Redis().Pipeline()
	for i := range clients {
		pipe.Set(b.Context(), yearKey(none, none, fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)), 5, 0)
	}
	_, err := pipe.Exec(b.Context())
	w.must(err)
	for b.Loop() {
		w.must(w.job.Run(b.Context(), importer.NewReport()))
	}
	b.ReportMetric(float64(b.N*clients)/b.Elapsed().Seconds(), "counters/s")
}
