package spec

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/plugin/llm/llmtest"
)

// thinking is worth 40 tokens. A slow machine only adds to it.
const thinking = 3 * time.Second

// A thoughtfulCall has a prompt of 30 tokens, and a stream with no usage that is silent for a while.
type thoughtfulCall struct {
	setting         string
	opening, answer string // before the silence, and after it
	isComplete      bool   // the client reads to the end; otherwise it hangs up
	leastUsed       int
	isExact         bool
}

func (c thoughtfulCall) serve(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that its client leaves
	if c.opening != "" {
		serveReply(w, eventStream(c.opening))
	}
	if c.answer != "" {
		time.Sleep(thinking)
		serveReply(w, eventStream(c.answer))
	}
	if !c.isComplete {
		<-r.Context().Done()
	}
}

// send returns when the client has all that will come. What went wrong shows in the charge.
func (c thoughtfulCall) send(ctx context.Context, url, client string) {
	patience := time.Minute
	if c.answer == "" {
		patience = 2 * thinking
	}
	ctx, hangUp := context.WithTimeout(ctx, patience)
	defer hangUp()
	body := strings.NewReader("{" + c.setting + promptOf(30)[1:])
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, body) // the URL is valid
	request.Header.Set("Client", client)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	if c.isComplete || c.answer == "" {
		_, _ = io.Copy(io.Discard, response.Body)
	} else {
		_, _ = io.CopyN(io.Discard, response.Body, int64(len(c.opening+c.answer)))
	}
}

func TestHiddenReasoningIsChargedWithoutItsUsage(t *testing.T) {
	const reasons, opening = `"reasoning_effort":"high",`, ": begun\n\n"
	const limited = reasons + `"max_tokens":110,`
	answer := strings.Repeat(llmtest.ChatText(`" word"`), 100)
	calls := map[string]thoughtfulCall{
		"hangs-up":      {setting: reasons, opening: opening, answer: answer, leastUsed: 150},
		"late-headers":  {setting: reasons, answer: answer, leastUsed: 150},
		"no-usage":      {setting: reasons, opening: opening, answer: answer, isComplete: true, leastUsed: 150},
		"no-text":       {setting: reasons, opening: opening, leastUsed: 50},
		"no-reply":      {setting: reasons, leastUsed: 50},
		"max-tokens":    {setting: limited, answer: answer, leastUsed: 140, isExact: true},
		"another-model": {answer: answer, leastUsed: 130, isExact: true},
	}
	upstream := func(w http.ResponseWriter, r *http.Request) { calls[r.Header.Get("Client")].serve(w, r) }
	m := newMeter(t, upstream, 1_000_000, countTokens)
	var clients sync.WaitGroup
	for client, call := range calls {
		clients.Go(func() { call.send(t.Context(), m.Nodes[0].URL+"/metered", client) })
	}
	clients.Wait()

	awaitSettled(m.Gateway, len(calls)-1, "estimated")
	awaitSettled(m.Gateway, 1, "no_reply")
	for client, call := range calls {
		got := m.used(client)
		t.Logf("%s has used %d", client, got)
		if got < call.leastUsed || call.isExact && got != call.leastUsed {
			t.Errorf("%s: want %d", client, call.leastUsed)
		}
	}
}
