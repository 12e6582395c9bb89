package engine

import (
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"

	"github.com/munnerz/goautoneg"

	"rate-limiting-go/plugin/facts"
)

// JSON is the content type of a JSON body, as Kong spells it.
const JSON = "application/json; charset=utf-8"

// A Refusal is an answer in the upstream's place.
type Refusal struct {
	Status     int
	Message    string
	RetryAfter int64 // in seconds; 0 sends no Retry-After

	// ErrorType, such as "rate_limit_error", adds the error object that the SDKs of LLM providers read.
	ErrorType string
}

// longestRetry is the longest wait, in seconds, that an SDK is left to sleep through.
const longestRetry = 60

// Jitter adds up to most seconds to a wait, so that refused clients do not all come back at once.
func Jitter(seconds, most int64) int64 { return seconds + rand.Int64N(most+1) }

// Deny makes v answer the request as Kong answers with its own errors, and with the message intact.
func (v *Verdict) Deny(request facts.Source, r Refusal) {
	v.Status = r.Status
	if r.RetryAfter > 0 {
		v.Headers.Number("Retry-After", r.RetryAfter)
	}
	isError := r.Status >= http.StatusBadRequest // Kong's templates are for errors only
	accept := request.Get(facts.Accept)
	switch {
	case strings.HasPrefix(request.Get(facts.ContentType), "application/grpc"):
		// Kong would put the status's name here in place of the message.
		v.Headers.Text("grpc-message", strings.ReplaceAll(url.PathEscape(r.Message), "%20", " "))
		v.ContentType = "application/grpc"
		if isError {
			v.Message = r.Message
		}
	case r.ErrorType != "":
		v.denyForSDK(request, r)
	case !isError:
		v.ContentType = JSON
		v.Body = `{"message":"` + escapeJSON(r.Message) + `"}`
	case needsEscaping(r.Message):
		v.ContentType, v.Message = escapeFor(accept, r.Message)
	case accept == "" || accept == "*/*" || accept == "application/json":
		v.ContentType = JSON // Kong would choose the same, but only after parsing every header
		v.Message = r.Message
	default:
		v.Message = r.Message
	}
}

// sdkError is Kong's error body, with the members that OpenAI's and Anthropic's errors have.
const sdkError = `{"message":"%[1]s","request_id":"%[2]s",` +
	`"type":"error","error":{"message":"%[1]s","type":"%[3]s","code":"%[3]s"}}`

// denyForSDK words a refusal for an LLM provider's SDK, which would otherwise sleep through any wait.
func (v *Verdict) denyForSDK(request facts.Source, r Refusal) {
	hopeless := r.Status == http.StatusTooManyRequests && r.RetryAfter == 0
	if hopeless || r.RetryAfter > longestRetry {
		v.Headers.Text("x-should-retry", "false")
	}
	v.ContentType = JSON
	v.Body = fmt.Sprintf(sdkError, escapeJSON(r.Message), escapeJSON(request.Get(facts.RequestID)), r.ErrorType)
}

// needsEscaping reports whether the message could break one of Kong's error templates, into which
// Kong pastes it as it is.
func needsEscaping(message string) bool {
	return strings.ContainsFunc(message, func(r rune) bool {
		return r < ' ' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&'
	})
}

// templates are the types that Kong has an error template for, its default first.
var templates = []string{"application/json", "text/plain", "text/html", "application/xml"}

// escapeFor chooses the template that a client accepts, and escapes the message for it.
func escapeFor(accept, message string) (contentType, escaped string) {
	switch chosen := goautoneg.Negotiate(accept, templates); chosen {
	case "text/plain":
		return chosen + "; charset=utf-8", message
	case "text/html", "application/xml":
		return chosen + "; charset=utf-8", html.EscapeString(message)
	}
	return JSON, escapeJSON(message)
}

// escapeJSON returns text as it stands between the quotes of a JSON string.
func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}
