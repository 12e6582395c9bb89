package ratelimit

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/ratelimit/config"
)

// An llmCall is a request as the limits with llm_tokens see it. It holds nothing of the prompt.
type llmCall struct {
	llm.Request
	isRead    bool // some such limit applies to the request
	isFree    bool // it runs no model
	isSession bool // it asks for a WebSocket
	refusal   error

	usageSplice engine.Splice // makes a stream report its usage
	isDecoded   bool          // the splice replaces a compressed body by a plain one
}

// upstreamPath is where Kong sends the request.
const upstreamPath facts.Fact = "var:upstream_uri"

var llmCallFacts = slices.Concat(identity.BodyFacts,
	[]facts.Fact{facts.Body, facts.Method, facts.Path, facts.Upgrade, upstreamPath})

var (
	errWebSocket = &identity.Refusal{
		Status: http.StatusUpgradeRequired,
		Reason: "tokens cannot be counted over a WebSocket, so use HTTP",
	}
	errFalseGRPC = &identity.Refusal{
		Status: http.StatusUnsupportedMediaType,
		Reason: "the upstream does not speak gRPC",
	}
)

// read takes the request in under one more limit. An error is an [*identity.Refusal].
func (c *llmCall) read(req *identity.Request, tokens *config.LLMTokens) error {
	if !c.isRead {
		c.isRead = true
		c.refusal = c.readOnce(req)
	}
	switch {
	case c.refusal != nil:
		return c.refusal
	case c.isSession && !tokens.AllowWebSocket:
		return errWebSocket
	case tokens.AskForUsage && c.IsStream && c.usageSplice.Text == "":
		c.askForUsage(req)
	}
	return nil
}

func (c *llmCall) readOnce(req *identity.Request) error {
	// A gRPC call's body is never read, so that type must not be a way to hide a prompt.
	if isGRPC(req) && !strings.HasPrefix(req.Get(facts.UpstreamScheme), "grpc") {
		return errFalseGRPC
	}
	body, err := req.BodyText()
	switch {
	case errors.Is(err, identity.ErrBodyMalformed):
		c.Request = llm.ReadDamaged(req.Get(facts.Header("Content-Encoding")), req.Get(facts.Body))
	case err != nil:
		return err
	default:
		c.Request = llm.ReadRequest(providerPath(req), req.Get(facts.ContentType), body)
	}
	c.isSession = strings.Contains(strings.ToLower(req.Get(facts.Upgrade)), "websocket")
	if c.isSession {
		c.MaxOutput = max(c.MaxOutput, llm.OpenEndedOutput)
	}
	switch req.Get(facts.Method) {
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions:
		c.isFree = c.Prompt == 0 && !c.isSession // with a body, an upstream may take it for a POST
	}
	return nil
}

func isGRPC(req *identity.Request) bool {
	return strings.HasPrefix(req.Get(facts.ContentType), "application/grpc")
}

// providerPath returns the path as the provider reads it.
func providerPath(req *identity.Request) string {
	path, _, _ := strings.Cut(cmp.Or(req.Get(upstreamPath), req.Path()), "?")
	decoded, err := url.PathUnescape(path)
	if err != nil {
		return path
	}
	return decoded
}

// askForUsage prepares the splice for a stream of OpenAI's chat or completions API. Other APIs report usage
// unasked, and refuse a field that they do not know.
func (c *llmCall) askForUsage(req *identity.Request) {
	if !strings.Contains(strings.ToLower(providerPath(req)+" "+req.Path()), "/completions") {
		return
	}
	body, _ := req.BodyText() // it has been read before
	edit, isNeeded := c.AskForUsage(body)
	if !isNeeded {
		return
	}
	c.usageSplice = engine.Splice(edit)
	if sent := req.Get(facts.Body); sent != body {
		c.isDecoded = true
		c.usageSplice = engine.Splice{Remove: len(sent), Text: body[:edit.At] + edit.Text + body[edit.At+edit.Remove:]}
	}
}

// costAtMost returns the cost of the prompt and of the longest answer that the request allows.
func (c *llmCall) costAtMost(tokens *config.LLMTokens) int64 {
	return min(tokens.Cost(c.Model, llm.Tokens{Input: c.Prompt, Output: c.MaxOutput}), limiter.MaxLimit)
}

// prepareUpstream makes the verdict ask for a reply whose usage can be read.
func (c *llmCall) prepareUpstream(v *engine.Verdict) {
	v.Upstream.Text("Accept-Encoding", "identity")
	v.Splice = c.usageSplice
	v.HideUsage = c.usageSplice.Text != ""
	if c.isDecoded {
		v.Upstream.Text("Content-Encoding", "identity")
		v.Upstream.Text("Content-Type", "application/json")
	}
}

// errorType returns the kind of error that a provider's SDK is to see in a refusal, or "" if the request is
// no call to a model.
func (c *llmCall) errorType(why Outcome, status int) string {
	switch {
	case !c.isRead:
		return ""
	case why == Limited:
		return "rate_limit_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case status >= http.StatusInternalServerError:
		return "api_error"
	}
	return "invalid_request_error"
}
