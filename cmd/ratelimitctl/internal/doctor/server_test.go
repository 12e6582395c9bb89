package doctor_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/doctor"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/bridge"
)

const limiterName = "rate-limiting-go"

// nodeWith returns a Kong that uses the plugin, whose handler reports this version.
func nodeWith(t *testing.T, version string) (node doctor.Node) {
	t.Helper()
	text := fmt.Sprintf(`{"plugins":{"available_on_server":{%q:{"version":%q}},"enabled_in_cluster":[%[1]q]}}`,
		limiterName, version)
	if err := json.Unmarshal([]byte(text), &node); err != nil {
		t.Fatal(err)
	}
	return node
}

// answering returns the URL of a server that gives every request this body.
func answering(t *testing.T, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
	t.Cleanup(server.Close)
	return server.URL
}

// greeter listens as a plugin server that answers the bridge with a greeting. It answers Kong's protocol
// with the call's sequence number.
func greeter(t *testing.T, greeting string) (path string) {
	path = filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			first, reply := make([]byte, 256), greeting
			if _, err := io.ReadAtLeast(conn, first, 7); err == nil && !strings.HasPrefix(string(first), "BRDG") {
				reply = string(append(binary.LittleEndian.AppendUint32(nil, 3), first[4:7]...))
			}
			_, _ = io.WriteString(conn, reply) // the check may have hung up
			conn.Close()
		}
	}()
	return path
}

func TestAServerOfAnotherRelease(t *testing.T) {
	for _, tc := range []struct{ greeting, handler, want string }{
		{bridge.Greeting(limiterName), "0.2.0+bridge", ""},
		{"BRDG rate-limiting-go protocol 999\n", "0.2.0+bridge", "failed bridge protocol: .*one release"},
		{"", "0.2.0+bridge", "failed bridge protocol: .*one release"},
		{"", "0.1.0", "warning bridge protocol"},
		{bridge.Greeting("backpressure-go"), "0.2.0", "failed bridge protocol: .*socket of its own"},
	} {
		results := doctor.Socket(t.Context(), doctor.Server{Name: limiterName, Socket: greeter(t, tc.greeting)},
			nodeWith(t, tc.handler))
		expect(t, tc.greeting+tc.handler, results[:2], tc.want)
	}
}

func TestConfigs(t *testing.T) {
	const limit = `"limit":[5],"window_size":[60]`
	for fields, want := range map[string]string{
		limit + `,"namespace":null`:                                "",
		limit + `,"rules":[{"name":"r","cost":9,` + limit + `}]`:   "failed config: correct",
		limit + `,"strategy":"redis"`:                              "",
		limit + `,"expressions":{"condition":"http.path == '/x'"}`: "",
		limit + `,"expressions":{"condition":"http.pth == '/x'"}`:  "failed config: correct",
		limit + `,"identifier":"of-a-later-release"`:               "failed config: .*schema of this release",
		limit + `,"redis":{"password":"{vault://aws/s3cret}"}`:     "warning config: pass --metrics",
	} {
		admin, err := kongadmin.New(
			answering(
				t,
				`{"data":[{"name":"cors","enabled":true},`+
					`{"name":"rate-limiting-go","enabled":true,"config":{`+fields+`}}]}`,
			),
			"",
		)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, fields, doctor.Configs(t.Context(), admin, false), want)
	}
}

func TestMetrics(t *testing.T) {
	scrape := func(errors, degraded, connections int) string {
		return fmt.Sprintf("# TYPE rate_limiting_errors_total counter\nrate_limiting_errors_total %d\n"+
			"# TYPE rate_limiting_degraded gauge\nrate_limiting_degraded{redis=\"a\"} "+
			"0\nrate_limiting_degraded{redis=\"b\"} %d\n"+
			"# TYPE rate_limiting_bridge_connections gauge\nrate_limiting_bridge_connections %d\n", errors, degraded,
			connections)
	}
	counter := func(name string) string {
		return fmt.Sprintf("# TYPE rate_limiting_%[1]s counter\nrate_limiting_%[1]s{reason=\"r\"} 80\n", name)
	}
	for body, want := range map[string]string{
		scrape(0, 0, 2): "",
		scrape(3, 0, 2): "warning server: its log says why",
		scrape(0, 1, 2): "failed server: its log names the Redis",
		scrape(0, 0, 0): "warning server: send a request",
		scrape(0, 0, 2) + counter("uncounted_hits_total"):     "warning server: .*reason label",
		scrape(0, 0, 2) + counter("unchecked_requests_total"): "warning server: Kong's error log",
		scrape(0, 0, 2) + counter("unsettled_replies_total"):  "warning server: its log says why",
		"up 1\n": "failed server: .*-metrics-listen",
		"<html>": "failed server: .*-metrics-listen",
	} {
		expect(t, body, doctor.Metrics(t.Context(), doctor.MetricsAt(answering(t, body)), nodeWith(t, "0.2.0+bridge")),
			want)
	}
}

func TestDataPlanes(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	plane := func(silent time.Duration, status, hash string) string {
		const entry = `{"hostname":"dp","last_seen":%d,"sync_status":%q,"config_hash":%q}`
		return fmt.Sprintf(entry, now.Add(-silent).Unix(), status, hash)
	}
	healthy := plane(time.Second, "normal", "a1") + ","
	for planes, want := range map[string]string{
		healthy + plane(time.Second, "normal", "a1"):                  "",
		healthy + plane(time.Hour, "normal", "b2"):                    "",
		healthy + plane(time.Second, "normal", "b2"):                  "warning data planes: .*use new fields only",
		healthy + plane(time.Second, "normal", "0000"):                "warning data planes: .*use new fields only",
		healthy + plane(time.Second, "plugin_set_incompatible", "a1"): "failed data planes: give it the plugins",
		plane(time.Hour, "normal", "a1"):                              "warning data planes: see a data plane's",
	} {
		admin, err := kongadmin.New(answering(t, `{"data":[`+planes+`]}`), "")
		if err != nil {
			t.Fatal(err)
		}
		expect(t, planes, doctor.DataPlanes(t.Context(), admin, now), want)
	}
}
