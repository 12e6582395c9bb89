package console

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"rate-limiting-go/test/sample"
)

const secret = "whsec_c2VjcmV0IG9mIHRoZSBjb25zb2xlJ3MgdGVzdHM="

// A receiver verifies each webhook, and fails every other one.
type receiver struct {
	t        *testing.T
	verifier *standardwebhooks.Webhook

	mu    sync.Mutex
	calls int
	ids   map[string]string // by what the event says
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil { // serve has been killed
		return
	}
	if err := r.verifier.Verify(body, request.Header); err != nil || strings.Contains(string(body), "key-") {
		r.t.Errorf("%s: %v", body, err)
	}
	event := decode[struct {
		Type string
		Data struct {
			Client    string
			Threshold int
		}
	}](r.t, string(body))

	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	if r.calls%2 == 1 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	says := fmt.Sprint(event.Type, " ", event.Data.Client, " ", event.Data.Threshold)
	id := request.Header.Get("webhook-id")
	if earlier, repeated := r.ids[says]; repeated && earlier != id {
		r.t.Errorf("%s has come as two events", says)
	}
	r.ids[says] = id
}

func (r *receiver) has(says string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids[says] != ""
}

func TestEachThresholdReachesAFailingReceiverThroughARestart(t *testing.T) {
	var customers []sample.Customer
	for i := range 24 {
		customers = append(customers,
			sample.Customer{Name: fmt.Sprint("c", i), Used: []int64{sample.FreeLimit*8/10 - 1}})
	}
	s := startSite(t, customers...)
	verifier, err := standardwebhooks.NewWebhook(secret)
	s.Must(err)
	r := &receiver{t: t, verifier: verifier, ids: map[string]string{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	serve := func() { s.serve([]string{"RATE_LIMITING_WEBHOOK_SECRET=" + secret}, "--webhook", server.URL) }
	reach := func(customers []sample.Customer) {
		for _, c := range customers {
			s.Get("/v1/orders", c.APIKey()).Expect(200)
		}
	}

	serve()
	reach(customers[:12])
	s.Eventually("some have arrived", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.ids) > 0
	})
	s.console.Stop(syscall.SIGKILL)
	reach(customers[12:])
	s.Send(11, "/login", "X-Forwarded-For: 203.0.113.9")
	s.Eventually("Redis has all events while serve is down", func() bool {
		length := func(stream string) int64 {
			return s.Redis.Client().XLen(t.Context(), "rl:activity1:{board}:"+stream).Val()
		}
		return length("events") >= 24 && length("bans") >= 1
	})

	serve()
	for _, c := range customers {
		s.Eventually(c.Name+" is warned", func() bool { return r.has("threshold.reached " + c.Name + " 80") })
	}
	s.Eventually("the ban has arrived", func() bool { return r.has("ban.started 203.0.113.9 0") })
}
