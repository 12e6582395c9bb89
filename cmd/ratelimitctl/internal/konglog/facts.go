package konglog

import (
	"encoding/json"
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
	case facts.ReplyStatus, facts.ReplySource:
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
	case facts.ReplyHeader(name):
		var headers map[string]Strings
		err := json.Unmarshal(r.Response.Headers, &headers)
		return strings.Join(headers[name], ", "), err == nil
	}
	return "", false
}

// HeaderOf returns the name of the request header that a fact holds, if it holds one.
func HeaderOf(f facts.Fact) (name string, ok bool) {
	return strings.CutPrefix(string(f), string(facts.Header("")))
}

// Missing describes a fact that a log does not tell, and what to do about it.
func Missing(f facts.Fact) string {
	const lacks = ", which the log leaves out; "
	field := map[facts.Fact]string{
		facts.IP:     "client_ip",
		facts.Method: "request.method",
		facts.Path:   "request.uri",
		facts.Query:  "request.uri",
	}[f]
	header, isHeader := HeaderOf(f)
	switch _, name := f.Split(); {
	case field != "":
		return field + lacks + "let file-log write that field"
	case isHeader:
		return "the header " + http.CanonicalHeaderKey(strings.ReplaceAll(header, "_", "-")) + lacks +
			"let file-log write request.headers. Kong redacts Authorization, so limit by credential instead"
	case f == facts.Token:
		return "a JWT's claims" + lacks + "add this to file-log's custom_fields_by_lua:\n\t" + JWTPayloadField
	case f == facts.Capture(name):
		return "the URI capture " + name + lacks +
			"the route's paths must be logged, and be regular expressions that Go can read"
	}
	return "the request's " + string(f) + lacks + "replay a copy of the file without that limit"
}

// reply tells how the request ended. If a limiter refused it, nobody knows what the upstream would have said.
func (r *Record) reply(f facts.Fact) (string, bool) {
	switch {
	case r.WasLimited() || r.Response.Status == 0:
		return "", false
	case f == facts.ReplyStatus:
		return facts.Number(r.Response.Status), true
	case r.answeredByKong():
		return "exit", true
	}
	return "service", true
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
