package spec

import (
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// expectParallelGuessesBounded sends 200 guesses at once, of which at most 50 may be tried.
func expectParallelGuessesBounded(t *testing.T, gw *gatewaytest.Gateway, guess harness.Request) {
	t.Helper()
	got := statusesOf(together(gw.Nodes, 200, guess)())
	t.Logf("200 parallel guesses got %v", got)
	if got[401] > 50 || got[401]+got[429] != 200 {
		t.Error("want at most 50 to be tried, and the others refused")
	}
}

// expectBanned checks that a ban of so many seconds has begun before the request, on every node.
func expectBanned(t *testing.T, gw *gatewaytest.Gateway, seconds int, request harness.Request) {
	t.Helper()
	gw.Eventually("a reply has started the ban", func() bool { return gw.Metric("rate_limiting_bans_total") == 1 })
	for range gw.Nodes {
		gw.Do(request).Expect(429, "RateLimit-Remaining:").ExpectBetween("Retry-After", seconds-30, 2*seconds)
	}
}

func TestExampleLoginProtection(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "login-protection.yml"))
	const guesser = "X-Forwarded-For: 203.0.113.7"
	expectStatuses(t, gw.Flood(200, 16, post("/login", guesser)), harness.Tally{200: 200})

	for range 5 {
		gw.Do(post("/login", guesser, wantStatus(401))).Expect(401)
	}
	expectBanned(t, gw, 900, post("/login", guesser))
	gw.Do(post("/login", fromIP("203.0.113.8"))).Expect(200)
	expectParallelGuessesBounded(t, gw, post("/login", fromIP("203.0.113.9"), wantStatus(401)))
}

func TestExampleBadKeys(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "bad-keys.yml"))
	const guesser = "X-Forwarded-For: 203.0.113.7"
	expectStatuses(t, gw.Flood(200, 16, get("/api", guesser, "apikey: alice-key")), harness.Tally{200: 200})

	expectStatuses(t, gw.Send(10, "/api", guesser, "apikey: guess"), harness.Tally{401: 10})
	expectBanned(t, gw, 3600, get("/api", guesser, "apikey: alice-key"))
	gw.Get("/api", fromIP("203.0.113.8"), "apikey: alice-key").
		Expect(200, "RateLimit-Limit: 1000", "RateLimit-Remaining: 799")
	expectParallelGuessesBounded(t, gw, get("/api", fromIP("203.0.113.9"), "apikey: guess"))
}

func TestExampleLLMTokens(t *testing.T) {
	gw := loadWithUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		serveReply(w, eventStream(llmtest.ChatText(`"Hello"`), llmtest.ChatEnd(200_000, 100_000)))
	}, example(t, "llm-tokens.yml"))
	chat := post("/v1/chat/completions", "Authorization: Bearer alice-key")
	chat.Body = promptOf(30)

	gw.Do(chat).Expect(200)
	awaitSettled(gw, 2, "reported")
	if refusal := gw.Do(chat).Expect(429); !strings.Contains(refusal.Body, "in the last minute") {
		t.Errorf("the refusal is %s", refusal.Body)
	}
	// The model has no price of its own, so the call cost $1 and $2.50.
	gw.Get("/v1/models", "X-Api-Key: bob-key").
		Expect(200, "X-RateLimit-Remaining-Month: 496500000", "X-RateLimit-Remaining-Minute: 200000")
	gw.Get("/v1/models", "X-Api-Key: carol-key").Expect(200, "X-RateLimit-Remaining-Month: 50000000")
}

func TestExampleFreeErrors(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked, example(t, "free-errors.yml"))
	expectStatuses(t, gw.Send(120, "/reports", "apikey: alice-key", wantStatus(502)), harness.Tally{502: 120})
	awaitSettled(gw, 120, "free")
	gw.ExpectAdmitted(100, "/reports", "apikey: alice-key")
}
