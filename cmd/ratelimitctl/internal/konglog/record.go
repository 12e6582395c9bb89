package konglog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
)

// A Record is one line of the log: those fields of kong.log.serialize that a limit can depend on.
type Record struct {
	Log  string `json:"-"`
	Line int    `json:"-"`

	StartedAt float64 `json:"started_at"` // Unix milliseconds
	ClientIP  string  `json:"client_ip"`
	Request   struct {
		Method, URI, URL string
		Headers          json.RawMessage // decoded only for a limit that reads one
	}
	Response struct {
		Status  float64
		Headers json.RawMessage
	}
	Latencies struct { // in milliseconds
		Proxy   float64 // -1 unless Kong called the upstream
		Request float64
	}

	Session  *struct{} // of a TCP or UDP route, where the limiter does not run
	Route    *Entity   // nil if none matched
	Service  Entity
	Consumer struct {
		ID, Username string
		CustomID     string `json:"custom_id"`
		Tags         Strings
	}
	Credential struct{ ID string } `json:"authenticated_entity"`

	// These are custom fields, for what Kong does not log by itself. See [CustomField].
	JWTPayload *string                    `json:"jwt_payload"`
	Groups     json.RawMessage            `json:"authenticated_groups"`
	Shared     map[string]json.RawMessage // by their names in kong.ctx.shared
	// Audit is the record of a refusal by rate-limiting-go.
	Audit struct{ Outcome string } `json:"rate_limiting"`

	headers map[string][]headerLine // by [facts.HeaderKey], once one has been read
}

// Where returns the record's place, as in kong.log:17.
func (r *Record) Where() string { return fmt.Sprint(r.Log, ":", r.Line) }

// Path returns the request's path as Kong routes on it.
func (r *Record) Path() string {
	raw, _, _ := strings.Cut(r.Request.URI, "?")
	if raw == "" {
		return ""
	}
	decoded := fields.NormalizePath(raw)
	clean := path.Clean(decoded)
	if last := decoded[strings.LastIndexByte(decoded, '/')+1:]; last == "" || last == "." || last == ".." {
		return strings.TrimSuffix(clean, "/") + "/"
	}
	return clean
}

// A headerLine is one line of a request's headers.
type headerLine struct{ name, value string }

// Header returns the values of a request header, for which nginx takes - and _ to be the same. It
// reports false if the log has no headers, or Kong has redacted this one.
func (r *Record) Header(name string) (values []string, logged bool) {
	if r.headers == nil {
		var headers map[string]Strings
		if json.Unmarshal(r.Request.Headers, &headers) != nil || headers == nil {
			return nil, false
		}
		r.headers = make(map[string][]headerLine, len(headers))
		for _, spelling := range slices.Sorted(maps.Keys(headers)) {
			for _, value := range headers[spelling] {
				key := facts.HeaderKey(spelling)
				r.headers[key] = append(r.headers[key], headerLine{name: strings.ToLower(spelling), value: value})
			}
		}
	}
	for _, line := range r.headers[facts.HeaderKey(name)] {
		values = append(values, line.value)
	}
	return values, !slices.Contains(values, "REDACTED")
}

func (r *Record) answeredByKong() bool { return r.Latencies.Proxy < 0 }

// earlyStatuses are the answers of what runs before the limiter: Kong's own checks, authentication,
// acl, ip-restriction, bot-detection and request-size-limiting.
var earlyStatuses = []float64{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden,
	http.StatusRequestEntityTooLarge, http.StatusExpectationFailed, http.StatusUpgradeRequired,
}

// ReachedPreauth reports whether the request got as far as the limiter that runs before authentication.
func (r *Record) ReachedPreauth() bool {
	// Cors answered it.
	preflight := r.answeredByKong() && r.Request.Method == http.MethodOptions && r.Response.Status == http.StatusOK
	return r.Route != nil && r.Session == nil && !preflight
}

// ReachedLimiter reports whether the request got past authentication, to a rate limiter's usual place
// among the plugins. The log does not say which plugin answered, so that is judged by the status.
func (r *Record) ReachedLimiter() bool {
	return r.ReachedPreauth() &&
		(!r.answeredByKong() || r.Audit.Outcome != "" || !slices.Contains(earlyStatuses, r.Response.Status))
}

// WasLimited reports whether a rate limiter in Kong refused the request.
func (r *Record) WasLimited() bool {
	return r.Audit.Outcome == "limited" || r.answeredByKong() && r.Response.Status == http.StatusTooManyRequests
}

// An Entity is a route or a service.
type Entity struct {
	ID, Name string
	Tags     Strings
	JSON     []byte `json:"-"` // all of it
}

// UnmarshalJSON implements [json.Unmarshaler].
func (e *Entity) UnmarshalJSON(data []byte) error {
	type fields Entity
	*e = Entity{JSON: bytes.Clone(data)}
	return json.Unmarshal(data, (*fields)(e))
}

// Strings are a list as Lua encodes it: an empty one may be {}, and a lone header is a bare string.
type Strings []string

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Strings) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[':
		return json.Unmarshal(data, (*[]string)(s))
	case '"':
		*s = Strings{""}
		return json.Unmarshal(data, &(*s)[0])
	}
	return nil
}
