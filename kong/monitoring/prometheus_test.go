package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

// A prometheus is a real Prometheus server that lives as long as its test.
type prometheus struct {
	t    *testing.T
	addr string
}

func startPrometheus(t *testing.T, targets []*harness.Server) prometheus {
	t.Helper()
	config := "global: {scrape_interval: 1s}\nscrape_configs:\n- job_name: plugins\n  static_configs:\n"
	for _, server := range targets {
		config += fmt.Sprintf("  - {targets: [%q], labels: {job: %s}}\n", server.MetricsAddr, server.Name)
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}

	p := prometheus{t: t, addr: fmt.Sprint("127.0.0.1:", redistest.FreePort())}
	cmd := exec.CommandContext(t.Context(), "prometheus",
		"--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", p.addr, "--log.level", "warn")
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of t.Context kills it
	return p
}

// hasData reports whether query returns a number that Grafana would draw. It is false while
// Prometheus is starting.
func (p prometheus) hasData(query string) bool {
	resp, err := http.PostForm("http://"+p.addr+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusServiceUnavailable {
		return false
	}
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || answer.Error != "" {
		p.t.Fatalf("%s: %s %v", query, answer.Error, err)
	}
	for _, series := range answer.Data.Result {
		if string(series.Value[1]) != `"NaN"` {
			return true
		}
	}
	return false
}
