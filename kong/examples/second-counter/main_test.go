package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter/memory"
)

func TestEachConsumerHasADailyAmount(t *testing.T) {
	now := time.Date(2026, time.March, 1, 23, 0, 0, 0, time.UTC)
	handler := payments(memory.New(memory.Options{Now: func() time.Time { return now }}))
	pay := func(consumer, cents string, status int, retryAfter string) {
		t.Helper()
		r, w := httptest.NewRequest(
			http.MethodPost,
			"/",
			strings.NewReader(`{"cents": `+cents+`}`),
		), httptest.NewRecorder()
		r.Header.Set("X-Consumer-ID", consumer)
		handler(w, r)
		if w.Code != status || w.Header().Get("Retry-After") != retryAfter {
			t.Errorf("%s pays %s: got %d %v %s", consumer, cents, w.Code, w.Header(), w.Body)
		}
	}

	pay("", "1", 401, "")
	for _, cents := range []string{"0", "-5", "1.5", "100001", "lots"} {
		pay("alice", cents, 400, "")
	}
	pay("alice", "60000", 200, "")
	pay("alice", "40001", 429, "3600")
	pay("alice", "40000", 200, "")
	pay("bob", "100000", 200, "")
	now = now.Add(time.Hour)
	pay("alice", "100000", 200, "")
}
