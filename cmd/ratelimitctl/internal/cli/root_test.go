package cli_test

import (
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/cli"
)

func TestCommandLines(t *testing.T) {
	const (
		local   = "plugins: [{name: rate-limiting-go, config: {limit: [5], window_size: [60], identifier: ip}}]"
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
		{"check -", invalid, 1, "stdin:1: error: window_size: is required", ""},
		{"check --json -", invalid, 1, `"field": "window_size"`, ""},
		{"migrate -", old, 0, "name: rate-limiting-go", "1 instance converted: 0 errors"},
		{"migrate --json -", old, 0, `"converted": 1`, ""},
		{"migrate -", stuck, 1, stuck, "stdin:1: error: policy: cluster"},
	} {
		var stdout, stderr strings.Builder
		exit := cli.Run(t.Context(), strings.Fields(tc.line), strings.NewReader(tc.stdin), &stdout, &stderr)
		has := func(got *strings.Builder, want string) bool {
			return strings.Contains(got.String(), want) && (want != "" || got.Len() == 0)
		}
		if exit != tc.exit || !has(&stdout, tc.stdout) || !has(&stderr, tc.stderr) {
			t.Errorf("ratelimitctl %s: exit %d\nstdout: %s\nstderr: %s", tc.line, exit, &stdout, &stderr)
		}
	}
}
