package spec

import (
	"fmt"
	"math"
	"net"
	"os/exec"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

const liveMonthlyLimit = `
_format_version: "3.0"
services:
  - name: api
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}]
    plugins:
      - name: key-auth
      - name: rate-limiting
        instance_name: monthly-quota
        config: {month: 20, policy: redis, redis: {host: "${REDIS_HOST}", port: ${REDIS_PORT}}}
consumers:
  - {username: ada, keyauth_credentials: [{key: ada}]}
  - {custom_id: acme, keyauth_credentials: [{key: acme}]}
`

// use sends requests that a limiter counts.
func use(g *gatewaytest.Gateway, requests int, key string) {
	for range requests {
		g.Get("/a", "apikey: "+key).Expect(200).ExpectBetween("RateLimit-Remaining", 0, math.MaxInt)
	}
}

func TestAMonthlyLimitMovesWithItsCounts(t *testing.T) {
	for _, frontEnd := range frontEnds {
		t.Run(string(frontEnd), func(t *testing.T) {
			g := gatewaytest.StartOnPostgres(t, harness.Options{Redis: true, FrontEnds: []harness.FrontEnd{frontEnd}})
			admin := g.Nodes[0].AdminURL
			g.Sync(g.DeckFile(liveMonthlyLimit))
			use(g, 15, "ada")
			use(g, 4, "acme")

			dump := []string{"dump"}
			if frontEnd == harness.PDK {
				dump = append(dump, "--with-id")
			}
			file := g.DeckFile(migrated(t, g.Deck(dump...)))
			if frontEnd == harness.Bridge {
				output := ctl(t, 1, "import", "--file", file)
				if !strings.Contains(output, "Run it again with --admin") {
					t.Errorf("without Kong's ids, import says\n%s", output)
				}
			}
			ctl(t, 0, "import", "--file", file, "--admin", admin)
			use(g, 2, "acme")
			g.Sync(file)
			use(g, 1, "acme")
			if report := ctlJSON[struct{ Added int }](t, 0, "import", "--admin", admin); report.Added != 2 {
				t.Errorf("the second import added %d, want the 2 requests before the sync", report.Added)
			}
			g.Deck("diff", "--non-zero-exit-code", file)

			g.ExpectAdmitted(5, "/a", "apikey: ada")
			g.ExpectAdmitted(13, "/a", "apikey: acme")
		})
	}
}

func TestAShadowChangesNothingAndThenTakesOver(t *testing.T) {
	g := gatewaytest.StartOnPostgres(t, harness.Options{Redis: true})
	g.Sync(g.DeckFile(liveMonthlyLimit))
	use(g, 10, "ada")

	g.Sync(g.DeckFile(ctl(t, 0, "migrate", "--shadow", g.DeckFile(g.Deck("dump")))))
	g.Get("/a", "apikey: ada").Expect(200, "X-RateLimit-Remaining-Month: 9")
	use(g, 4, "ada")

	file := g.DeckFile(migrated(t, g.Deck("dump")))
	ctl(t, 0, "import", "--file", file, "--admin", g.Nodes[0].AdminURL)
	g.Sync(file)
	g.ExpectAdmitted(5, "/a", "apikey: ada")

	// The count also survives deleting the plugin and adding it again.
	g.Sync(g.DeckFile(liveMonthlyLimit))
	g.Sync(file)
	g.Get("/a", "apikey: ada").Expect(429)
}

func TestDeckReadsTheAnchorsThatMigrateWrites(t *testing.T) {
	g := gatewaytest.StartOnPostgres(t, harness.Options{})
	g.Sync(g.DeckFile(migrated(t, `
_format_version: "3.0"
services:
  - name: a
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}]
    plugins: &plugins
      - name: rate-limiting
        config: {hour: 2}
  - name: b
    url: http://upstream:8080
    routes: [{name: b, paths: [/b]}]
    plugins: *plugins
`)))
	g.ExpectAdmitted(2, "/a")
	g.ExpectAdmitted(2, "/b")
}

func TestCountsByCredentialMoveOnDBLessKong(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1})
	before := strings.Replace(liveMonthlyLimit, "month: 20", "month: 20, limit_by: credential", 1)
	g.Load(before)
	use(g, 15, "ada")
	after := migrated(t, before)
	ctl(t, 0, "import", "--file", g.DeckFile(after), "--admin", g.Nodes[0].AdminURL)
	g.Load(after)
	g.ExpectAdmitted(5, "/a", "apikey: ada")
}

// startTwemproxy puts twemproxy in front of a new Redis, and returns its port.
func startTwemproxy(t *testing.T, g *gatewaytest.Gateway) int {
	program, err := exec.LookPath("nutcracker")
	if err != nil {
		t.Skip("needs twemproxy's nutcracker on PATH")
	}
	port := redistest.FreePort()
	pool := fmt.Sprintf("limits:\n  listen: 127.0.0.1:%d\n  redis: true\n  hash_tag: \"{}\"\n  servers:\n    - %s:1\n",
		port, redistest.New(t, redistest.Options{}).Addr())
	statsPort := fmt.Sprint(redistest.FreePort())
	cmd := exec.CommandContext(t.Context(), program, "-c", kongFile(t, pool), "-a", "127.0.0.1", "-s", statsPort)
	redistest.DieWithParent(cmd)
	g.Must(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	g.Eventually("twemproxy listens", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && conn.Close() == nil
	})
	return port
}

func TestCountsMoveIntoTwemproxy(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Load(t, liveMonthlyLimit)
	use(g, 15, "ada")
	after := strings.NewReplacer(
		"name: rate-limiting\n", "name: rate-limiting-go\n",
		"month: 20, policy: redis", "namespace: plans, limit: [20], period: month",
		`"${REDIS_HOST}"`, "127.0.0.1, connection_is_proxied: true",
		"${REDIS_PORT}", fmt.Sprint(startTwemproxy(t, g)),
	).Replace(liveMonthlyLimit)
	op := operator{t: t, sources: [][]string{{"--file", g.DeckFile(after)}}}
	op.fails("import", "name the server that holds the old counters with --from")
	op.once(0, "import --from redis://"+g.RedisAddr, "Added 15 requests")
	g.Load(after)
	g.ExpectAdmitted(5, "/a", "apikey: ada")

	op.once(0, "grant ada 2 --keep")
	g.ExpectAdmitted(2, "/a", "apikey: ada")
	op.once(0, "ban ada --for 1h")
	op.once(0, "unban ada")
	op.once(0, "usage ada --csv", ",22,22,0,")
	op.once(0, "reset ada")
	op.fails("usage", "Name each server behind the proxy")
}
