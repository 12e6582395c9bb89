package spec

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
)

// ctl runs ratelimitctl in an empty environment, checks its exit code and returns its standard output.
func ctl(t *testing.T, exit int, args ...string) string {
	t.Helper()
	stdout, _ := runCtl(t, exit, args...)
	return stdout
}

func runCtl(t *testing.T, exit int, args ...string) (stdout, stderr string) {
	t.Helper()
	binary, err := harness.Build("cmd/ratelimitctl")
	if err != nil {
		t.Fatal(err)
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != exit {
		t.Fatalf("ratelimitctl %q: want exit code %d, got %v\n%s%s", args, exit, err, printed, &complaints)
	}
	return string(printed), complaints.String()
}

// ctlJSON is ctl with --json.
func ctlJSON[Result any](t *testing.T, exit int, args ...string) (result Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(ctl(t, exit, append(args, "--json")...)), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

// kongFile saves a configuration for --file.
func kongFile(t *testing.T, config string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kong.yml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
