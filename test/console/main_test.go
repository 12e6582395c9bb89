// Package console tests ratelimitctl serve with clients that nobody here wrote: Chromium, a client that is
// generated from the OpenAPI document, and the Standard Webhooks library. They stay in this module, out of the
// product's.
package console

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/sample"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

// A site is the sample gateway on two nodes, with a console.
type site struct {
	*gatewaytest.Gateway
	t       testing.TB
	config  string
	console *sample.Console
}

func startSite(t testing.TB, customers ...sample.Customer) *site {
	t.Helper()
	config := sample.Config(customers)
	opts := harness.Options{Config: config, Nodes: 2, Redis: true, TrustedIPs: "127.0.0.1"}
	s := &site{Gateway: gatewaytest.Start(t, opts), t: t, config: config}
	s.Must(sample.Backdate(t.Context(), s.RedisAddr, customers))
	return s
}

func (s *site) serve(env []string, flags ...string) {
	s.t.Helper()
	console, err := sample.Serve(s.Stack, s.config, env, flags...)
	s.Must(err)
	s.console = console
	s.t.Cleanup(func() { console.Stop(syscall.SIGTERM) })
}

// An answer is what the API said.
type answer struct {
	status int
	header http.Header
	body   string
}

// call sends a request such as "GET /v1/nodes". It has the console's own token, unless a header replaces that.
func (s *site) call(line, body string, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.console.URL+path, strings.NewReader(body))
	s.Must(err)
	request.Header.Set("Authorization", "Bearer "+s.console.Token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.Must(err)
	return answer{status: response.StatusCode, header: response.Header, body: string(text)}
}

func (s *site) expect(a answer, status int, text string) {
	s.t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		s.t.Errorf("want %d with %q, got %d: %.600s", status, text, a.status, a.body)
	}
}

// await calls until the answer holds some text.
func (s *site) await(line, text string) {
	s.t.Helper()
	s.Eventually(line+" says "+text, func() bool { return strings.Contains(s.call(line, "").body, text) })
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %.600s", err, text)
	}
	return value
}
