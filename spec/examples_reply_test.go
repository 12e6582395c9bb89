package spec

import (
	"net/http"
	"testing"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
)

func TestExampleLoginProtection(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "login-protection.yml"))
	const guesser = "X-Forwarded-For: 203.0.113.7"
	expectStatuses(t, gw.Flood(200, 16, post("/login", guesser)), harness.Tally{200: 200})

	for range 5 {
		gw.Do(post("/login", guesser, wantStatus(401))).Expect(401)
	}
	awaitSettled(gw, 5*2, "fixed") // for the limit and for its rule
	for range gw.Nodes {
		gw.Do(post("/login", guesser)).Expect(429, "RateLimit-Remaining:").ExpectBetween("Retry-After", 890, 1800)
	}
	gw.Do(post("/login", fromIP("203.0.113.8"))).Expect(200)

	if got := gw.Flood(200, 100, post("/login", fromIP("203.0.113.9"), wantStatus(401))); got[401] > 50 || got[401]+got[429] != 200 {
		t.Errorf("parallel guesses got %v, want at most 50 to reach the upstream", got)
	}
}

func TestExampleBadKeys(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "bad-keys.yml"))
	const guesser = "X-Forwarded-For: 203.0.113.7"
	expectStatuses(t, gw.Flood(50, 16, get("/api", guesser, "apikey: alice-key")), harness.Tally{200: 50})

	expectStatuses(t, gw.Send(10, "/api", guesser, "apikey: guess"), harness.Tally{401: 10})
	awaitSettled(gw, 10, "fixed")
	for range gw.Nodes {
		gw.Get("/api", guesser, "apikey: alice-key").Expect(429).ExpectBetween("Retry-After", 3590, 3600)
	}
	gw.Get("/api", fromIP("203.0.113.8"), "apikey: alice-key").Expect(200, "RateLimit-Limit: 1000", "RateLimit-Remaining: 949")
}

func TestExampleLLMTokens(t *testing.T) {
	gw := loadWithUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		serveReply(w, eventStream(llmtest.ChatText(`"Hello"`), llmtest.ChatEnd(40_000, 10_000)))
	}, example(t, "llm-tokens.yml"))
	chat := post("/v1/chat/completions", "apikey: alice-key")

	gw.Do(chat).Expect(200, "X-RateLimit-Remaining-Hour: 98000", "X-RateLimit-Remaining-Day: 4985000")
	awaitSettled(gw, 2, "reported")
	gw.Do(chat).Expect(200, "X-RateLimit-Remaining-Hour: 48000", "X-RateLimit-Remaining-Day: 4715000")
	awaitSettled(gw, 4, "reported")
	gw.Do(chat).Expect(429, "X-RateLimit-Remaining-Hour: 0", "X-RateLimit-Remaining-Day: 4460000")
}

func TestExampleFreeErrors(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "free-errors.yml"))
	expectStatuses(t, gw.Send(120, "/reports", "apikey: alice-key", wantStatus(502)), harness.Tally{502: 120})
	awaitSettled(gw, 120, "free")
	gw.ExpectAdmitted(100, "/reports", "apikey: alice-key")
}
