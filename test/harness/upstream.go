package harness

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
)

// An Echo is the default upstream's answer: the request as it arrived there.
type Echo struct {
	Method string      `json:"method"`
	URI    string      `json:"uri"`
	Header http.Header `json:"headers"`
}

// Echo decodes the default upstream's answer.
func (r Response) Echo() (Echo, error) {
	var e Echo
	err := json.Unmarshal([]byte(r.Body), &e)
	return e, err
}

func newUpstream(handler http.Handler) *httptest.Server {
	if handler == nil {
		handler = http.HandlerFunc(ServeEcho)
	}
	return httptest.NewServer(handler)
}

// ServeEcho is the default upstream.
func ServeEcho(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// The client may have left.
	_ = json.NewEncoder(w).Encode(Echo{Method: r.Method, URI: r.RequestURI, Header: r.Header})
}
