package ratelimit_test

import (
	"testing"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// BenchmarkRequest measures all that the engine does for a request that is admitted from memory.
func BenchmarkRequest(b *testing.B) {
	source := facts.Map{facts.ConsumerID: "id", facts.ConsumerUsername: "alice", facts.Method: "GET"}
	for name, more := range map[string]string{
		"plain": "",
		"expressions": `, "expressions": {"custom_key": "consumer.username", "condition": "http.method != 'OPTIONS'",
			"limit": ["http.headers.x_tier == 'gold' ? 2000000000 : 1000000000"]}`,
	} {
		b.Run(name, func(b *testing.B) {
			cfg, err := config.Parse([]byte(`{"namespace": "a", "limit": [1e9], "window_size": [86400]`+more+"}"), "")
			if err != nil {
				b.Fatal(err)
			}
			store := memory.New(memory.Options{})
			e := ratelimit.NewEngine(cfg, ratelimit.Options{Store: func() limiter.Store { return store }})
			for b.Loop() {
				r := e.Begin(source)
				verdict, err := r.Decide(b.Context())
				if err != nil || verdict.Status != 0 {
					b.Fatal(verdict, err)
				}
				r.End()
			}
		})
	}
}
