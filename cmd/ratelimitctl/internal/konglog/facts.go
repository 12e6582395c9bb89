package konglog

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"rate-limiting-go/plugin/facts"
)

// Fact returns a fact about the request or its reply, as Kong gave it to a plugin. It reports false if
// the log does not tell.
func (r *Record) Fact(f facts.Fact) (value string, logged bool) {
	switch f {
	case facts.IP:
		return r.ClientIP, r.ClientIP != ""
	case facts.Method:
		return r.Request.Method, r.Request.Method != ""
	case facts.Path:
		return r.Path(), r.Request.URI != ""
	case facts.Query:
		_, query, _ := strings.Cut(r.Request.URI, "?")
		return query, r.Request.URI != ""
	case facts.Token:
		if r.JWTPayload == nil {
			return "", false
		}
		return "." + *r.JWTPayload + ".", true
	case facts.ContentType: // it only words a refusal or says how to read a body, and a log has neither
		return "", true
	case facts.ContentLength:
		values, logged := r.Header("content_length")
		return strings.Join(values, ", "), logged
	case facts.Scheme, facts.Host, facts.ServerPort, facts.SNI:
		return r.address(f)
	case facts.RouteTags:
		return strings.Join(r.Route.Tags, ","), true
	case facts.ServiceTags:
		return strings.Join(r.Service.Tags, ","), true
	case facts.AuthenticatedGroups:
		return unwrap(r.Groups)
	case facts.ReplyStatus, facts.ReplySource, facts.ReplyLatency, facts.ReplyGRPCStatus:
		return r.reply(f)
	}

	if name, isHeader := HeaderOf(f); isHeader {
		values, logged := r.Header(name)
		if name == "cookie" {
			return strings.Join(values, "; "), logged
		}
		return strings.Join(values, ", "), logged
	}
	switch _, name := f.Split(); f {
	case facts.HeaderLines(name):
		return r.headerLines(name)
	case facts.Capture(name):
		return r.capture(name)
	case facts.Shared(name):
		return unwrap(r.Shared[name])
	case facts.ReplyHeader(name):
		return r.replyHeader(name)
	}
	return "", false
}

// HeaderOf returns the name of the request header that a fact holds, if it holds one.
func HeaderOf(f facts.Fact) (name string, ok bool) {
	return strings.CutPrefix(string(f), string(facts.Header("")))
}

// CustomField returns the entry of file-log's custom_fields_by_lua that logs a fact, or "" if none does.
// A token is logged without its signature, so that it cannot be used. What a plugin has stored is put in a
// list, which tells a request that lacks it from a log that does.
func CustomField(f facts.Fact) string {
	switch _, name := f.Split(); f {
	case facts.Token:
		return `jwt_payload: "return (kong.ctx.shared.authenticated_jwt_token or ''):match('%.(.*)%.') or ''"`
	case facts.AuthenticatedGroups:
		return `authenticated_groups: "return {kong.ctx.shared.authenticated_groups or ngx.ctx.authenticated_groups}"`
	case facts.ReplyHeader(name): // a limiter removes its cost header before Kong logs the reply
		variable := "upstream_http_" + facts.HeaderKey(name)
		return fmt.Sprintf("%q: %q", "response.headers."+name, fmt.Sprintf("return ngx.var[%q]", variable))
	case facts.Shared(name):
		return fmt.Sprintf("%q: %q", "shared."+name, fmt.Sprintf("return {kong.ctx.shared[%q]}", name))
	}
	return ""
}

// unwrap returns the JSON in the list of a [CustomField].
func unwrap(field json.RawMessage) (value string, logged bool) {
	var list []json.RawMessage
	err := json.Unmarshal(field, &list)
	if err != nil || len(list) == 0 {
		return "", field != nil // Lua writes an empty list as {}
	}
	return string(list[0]), true
}

// usualFields are where file-log writes a fact, unless it is told not to.
var usualFields = map[facts.Fact]string{
	facts.IP:         "client_ip",
	facts.Method:     "request.method",
	facts.Path:       "request.uri",
	facts.Query:      "request.uri",
	facts.Scheme:     "request.url",
	facts.Host:       "request.url",
	facts.ServerPort: "request.url",
}

// Missing describes a fact that a log does not tell, and what to do about it.
func Missing(f facts.Fact) string {
	kind, name := f.Split()
	header, isHeader := HeaderOf(f)
	what := "the request's " + strings.TrimPrefix(string(f), "var:")
	remedy := "replay a copy of the file without that limit"
	switch {
	case usualFields[f] != "":
		what = usualFields[f]
		remedy = "let file-log write that field"
	case isHeader:
		what = "the header " + http.CanonicalHeaderKey(strings.ReplaceAll(header, "_", "-"))
		remedy = "let file-log write request.headers. Kong redacts Authorization, so limit by credential instead"
	case f == facts.Token:
		what = "a JWT's claims"
	case f == facts.Shared(name):
		what = "kong.ctx.shared." + name
	case f == facts.Capture(name):
		what = "the URI capture " + name
		remedy = "the route's paths must be logged, and be regular expressions that Go can read"
	case f == facts.ReplyHeader(name):
		what = "the reply's header " + http.CanonicalHeaderKey(name)

	case f == facts.ReplyGRPCStatus:
		what = "the gRPC status in the reply's trailer"
	case strings.HasPrefix(kind, "reply_"):
		what = "the upstream's reply"
		remedy = "a request that was refused at the time has none, so take the log under a dry run"
	}
	if field := CustomField(f); field != "" {
		remedy = "add this to file-log's custom_fields_by_lua: " + field
	}
	return what + ", which the log leaves out; " + remedy
}

// address returns a part of the URL that the client asked for.
func (r *Record) address(f facts.Fact) (value string, logged bool) {
	scheme, rest, logged := strings.Cut(r.Request.URL, "://")
	authority, _, _ := strings.Cut(rest, "/")
	colon := strings.LastIndexByte(authority, ':')
	switch {
	case !logged || colon < 0:
		return "", false
	case f == facts.Scheme:
		return scheme, true
	case f == facts.Host:
		return authority[:colon], true
	case f == facts.ServerPort:
		return authority[colon+1:], true
	}
	return "", scheme == "http" // only without TLS is the SNI known: there is none
}

// reply tells how the request ended. If a limiter refused it, nobody knows what the upstream would have said.
func (r *Record) reply(f facts.Fact) (string, bool) {
	switch {
	case r.WasLimited() || r.Response.Status == 0:
		return "", false
	case f == facts.ReplyStatus:
		return facts.Number(r.Response.Status), true
	case f == facts.ReplyGRPCStatus: // Kong logs no trailer, which is where it stands after a message
		status, _ := r.replyHeader("grpc-status")
		contentType, _ := r.replyHeader("content-type")
		return status, status != "" || !strings.HasPrefix(contentType, "application/grpc")
	case f == facts.ReplyLatency && r.answeredByKong():
		return "", true
	case f == facts.ReplyLatency:
		return facts.Number(r.Latencies.Proxy), true
	case r.answeredByKong():
		return "exit", true
	}
	return "service", true
}

func (r *Record) replyHeader(name string) (value string, logged bool) {
	var headers map[string]Strings
	err := json.Unmarshal(r.Response.Headers, &headers)
	return strings.Join(headers[name], ", "), err == nil && headers != nil
}

// headerLines is empty unless the header's value holds a separator, since only then is the fact read.
func (r *Record) headerLines(name string) (string, bool) {
	var lines strings.Builder
	joined, logged := r.Fact(facts.Header(name))
	if strings.ContainsAny(joined, ",;") {
		for _, line := range r.headers[facts.HeaderKey(name)] {
			lines.WriteString(line.name + ":" + line.value + "\n")
		}
	}
	return lines.String(), logged
}

// patterns holds the routes' regular expressions by their text, and nil for one that Go cannot read.
var patterns sync.Map

// capture matches the path against the route's again, since Kong does not log what it captured.
func (r *Record) capture(name string) (string, bool) {
	var route struct{ Paths Strings }
	if json.Unmarshal(r.Route.JSON, &route) != nil || len(route.Paths) == 0 {
		return "", false
	}
	logged := true
	for _, path := range route.Paths {
		text, isPattern := strings.CutPrefix(path, "~")
		if !isPattern {
			continue
		}
		compiled, known := patterns.Load(text)
		if !known {
			compiled, _ = regexp.Compile("^(?:" + text + ")") // nil if it uses what only PCRE has
			patterns.Store(text, compiled)
		}
		pattern := compiled.(*regexp.Regexp)
		if pattern == nil {
			logged = false
		} else if match := pattern.FindStringSubmatch(r.Path()); match != nil {
			index, err := strconv.Atoi(name)
			if err != nil {
				index = pattern.SubexpIndex(name)
			}
			if index < 0 || index >= len(match) {
				return "", true
			}
			return match[index], true
		}
	}
	return "", logged
}
