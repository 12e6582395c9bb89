package gatewaytest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
)

// StartOnPostgres gives the test one Kong worker on an empty Postgres, to configure with
// [Gateway.Sync]. It skips the test without real Kong, decK or Postgres.
func StartOnPostgres(t testing.TB, opts harness.Options) *Gateway {
	t.Helper()
	needDeckAndPostgres(t)
	opts.Postgres = true
	opts.Workers = 1
	return Start(t, opts)
}

func needDeckAndPostgres(t testing.TB) {
	t.Helper()
	NeedKong(t)
	if _, err := exec.LookPath("deck"); err != nil {
		t.Skip("needs decK:", err)
	}
	if _, err := harness.PostgresDir(); err != nil {
		t.Skip("needs Postgres:", err)
	}
}

// Deck runs "deck gateway" with the given arguments against the first node, and returns its output.
// It ends the test if decK fails.
func (g *Gateway) Deck(args ...string) string {
	g.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(g.t.Context(), "deck", append([]string{"gateway"}, args...)...)
	cmd.Dir = g.Dir
	cmd.Stderr = &stderr
	cmd.Env = []string{"DECK_ANALYTICS=off", "DECK_KONG_ADDR=" + g.Nodes[0].AdminURL, "HOME=" + g.Dir}
	out, err := cmd.Output()
	if err != nil {
		g.t.Fatalf("deck gateway %q: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// Sync applies a file with decK, and waits until Kong serves it.
func (g *Gateway) Sync(file string) {
	g.t.Helper()
	g.Deck("sync", file)
	g.Must(g.Nodes[0].AwaitChanges())
}

// DeckFile saves a file for decK and returns its path. As in [harness.Stack.Load], upstream:8080,
// ${REDIS_HOST} and ${REDIS_PORT} become the stack's.
func (g *Gateway) DeckFile(config string) string {
	g.t.Helper()
	host, port, _ := net.SplitHostPort(g.RedisAddr) // both empty without Redis
	config = strings.NewReplacer("upstream:8080", g.UpstreamAddr, "${REDIS_HOST}", host, "${REDIS_PORT}", port).
		Replace(config)
	path := filepath.Join(g.t.TempDir(), "kong.yml")
	g.Must(os.WriteFile(path, []byte(config), 0o600))
	return path
}
