package cli_test

import (
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/cli"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/fields"
)

// run runs a command line, whatever servers the environment names.
func run(t *testing.T, line, stdin string) (exit int, stdout, stderr string) {
	t.Helper()
	t.Setenv(fields.RedisURLEnv, "")
	t.Setenv(kongadmin.URLEnv, "")
	var out, errOut strings.Builder
	exit = cli.Run(t.Context(), strings.Fields(line), strings.NewReader(stdin), &out, &errOut)
	return exit, out.String(), errOut.String()
}

func TestCommandLines(t *testing.T) {
	const (
		local = "plugins: [{name: rate-limiting-go, config: {limit: [5], window_size: [60], identifier: ip, " +
			"strategy: local}}]"
		invalid = "plugins: [{name: rate-limiting-go, config: {limit: [5]}}]"
		old     = "plugins: [{name: rate-limiting, config: {minute: 5}}]"
		stuck   = "plugins: [{name: rate-limiting, config: {minute: 5, policy: cluster}}]"
	)
	for _, tc := range []struct {
		line, stdin    string
		exit           int
		stdout, stderr string
	}{
		{"", "", 0, "Available Commands", ""},
		{"-version", "", 0, "ratelimitctl version 0.", ""},
		{"completion zsh", "", 0, "#compdef ratelimitctl", ""},
		{"chekc", "", 2, "", "Did you mean this?\n\tcheck"},
		{"check", "", 2, "", "Usage: ratelimitctl check FILE..."},
		{"check --nope -", "", 2, "", "unknown flag: --nope"},
		{"check absent.yml", "", 2, "", "absent.yml: no such file"},
		{"check -", "plugins: [", 2, "", "stdin: is not valid YAML"},
		{"check -", local, 0, "1 instance checked: 0 errors, 1 warning", ""},
		{"check --strict -", local, 1, "stdin:1: warning: strategy", ""},
		{"check -", invalid, 1, "stdin:1: error: window_size: limit needs window_size", ""},
		{"check --json -", invalid, 1, `"field": "window_size"`, ""},
		{"migrate -", old, 0, "name: rate-limiting-go", "1 instance converted: 0 errors"},
		{"migrate --json -", old, 0, `"converted": 1`, ""},
		{"migrate -", stuck, 1, stuck, "stdin:1: error: policy: cluster"},
		{"replay kong.log", "", 2, "", "name the proposed config with --file"},
		{"replay --file - -", "", 2, "", "named twice"},
		{"replay --file - absent.log", local, 2, "", "absent.log: no such file"},
		{"replay --file - kong.log", old, 2, "", "'ratelimitctl migrate' converts"},
		{"replay --file - kong.log", invalid, 2, "", "stdin:1: window_size: limit needs window_size"},
		{"replay --file - --max-refused NaN kong.log", "", 2, "", "from 0 to 100"},
		{"reset --file -", local, 2, "", "name a client"},
		{"reset --file - alice --namespace=", local, 2, "", "--namespace is empty"},
		{"reset --file - --ip 10.0.0.0/8", local, 2, "", "--ip takes one address"},
		{"reset --file - --credential s3cret", local, 2, "", "and not its key"},
		{"reset --file - alice --cluster", local, 2, "", "name the server with --redis"},
		{"inspect --file - alice", local, 2, "", "no instance in the file uses Redis"},
		{"inspect alice --redis redis://:s3cret@/0", "", 2, "", "--redis must be redis://"},
		{"doctor --only= redis://:s3cret@example", "", 2, "", "Usage: ratelimitctl doctor"},
		{"doctor --only kongg", "", 2, "", "--only takes any of kong, socket, redis"},
		{"doctor --only redis --file -", local, 0, "each node seems to count by itself", ""},
		{"doctor --only redis --file - --strict --json", local, 1, `"healthy": false`, ""},
		{"__complete doctor --only s", "", 0, "socket", "NoFileComp"},
	} {
		exit, stdout, stderr := run(t, tc.line, tc.stdin)
		has := func(got, want string) bool {
			return strings.Contains(got, want) && (want != "" || got == "") && !strings.Contains(got, "s3cret")
		}
		if exit != tc.exit || !has(stdout, tc.stdout) || !has(stderr, tc.stderr) {
			t.Errorf("ratelimitctl %s: exit %d\nstdout: %s\nstderr: %s", tc.line, exit, stdout, stderr)
		}
	}
}
