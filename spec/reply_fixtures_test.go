package spec

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness/gatewaytest"
)

// loadWithUpstream is [gatewaytest.Load] for a config that needs the bridge and an upstream of its own.
func loadWithUpstream(t *testing.T, upstream http.HandlerFunc, config string) *gatewaytest.Gateway {
	t.Helper()
	gatewaytest.NeedBridge(t)
	server := httptest.NewServer(upstream)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return gatewaytest.Load(t, strings.ReplaceAll(config, "http://upstream:8080", server.URL))
}

// answerAsAsked takes its status, and its header X-Cost, from the request's Want-Status and Want-Cost.
func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Cost"] = r.Header.Values("Want-Cost")
	if status, err := strconv.Atoi(r.Header.Get("Want-Status")); err == nil {
		w.WriteHeader(status)
	}
}

func wantStatus(status int) string { return fmt.Sprint("Want-Status: ", status) }

// serveReply flushes each chunk of an LLM's reply.
func serveReply(w http.ResponseWriter, reply llmtest.Reply) {
	for name, value := range reply.Header {
		w.Header().Set(name, value)
	}
	for _, chunk := range reply.Chunks {
		_, _ = io.WriteString(w, chunk) // the client may have left
		w.(http.Flusher).Flush()
	}
}

func eventStream(events ...string) llmtest.Reply {
	return llmtest.Reply{Header: map[string]string{"content-type": "text/event-stream"}, Chunks: events}
}

// A meter is a gateway whose route /metered charges by the reply. The header Client names the client.
type meter struct {
	*gatewaytest.Gateway
	t     *testing.T
	limit int
}

func meterCounters(limit int) string {
	return "namespace: meter, identifier: header, header_name: Client, window_type: fixed, " + hourly(limit)
}

// newMeter gives /metered an hourly limit with these further fields. The route /balance reads the same
// counters and charges nothing.
func newMeter(t *testing.T, upstream http.HandlerFunc, limit int, fields string) meter {
	t.Helper()
	return meter{t: t, limit: limit, Gateway: loadWithUpstream(t, upstream, fmt.Sprintf(`
services:
  - name: metered
    url: http://upstream:8080
    routes:
      - name: metered
        paths: [/metered]
        response_buffering: false
        plugins: [{name: rate-limiting-go, config: {%[1]s, %[2]s}}]
      - name: balance
        paths: [/balance]
        plugins:
          - {name: rate-limiting-go, config: {%[1]s, on_reply: {statuses: ["599"], reserve: 0}}}
          - {name: request-termination, config: {status_code: 204}}
`, meterCounters(limit), fields))}
}

// awaitSettled waits until the servers have settled so many limits for a reason, as replies_total names it.
func awaitSettled(gw *gatewaytest.Gateway, count int, cost string) {
	gw.Eventually(fmt.Sprintf("%d replies have the cost %q", count, cost), func() bool {
		return gw.Metric("rate_limiting_replies_total", "cost="+cost) == float64(count) &&
			gw.Metric("rate_limiting_unsynced_hits") == 0
	})
}

func (m meter) used(client string) int {
	return m.limit - m.Get("/balance", "Client: "+client).Int("RateLimit-Remaining")
}

// expectUsed checks what a client has been charged, once its replies are settled.
func (m meter) expectUsed(client string, want int) {
	m.t.Helper()
	if got := m.used(client); got != want {
		m.t.Errorf("%s has used %d, want %d", client, got, want)
	}
}
