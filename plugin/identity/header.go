package identity

import (
	"slices"
	"strings"

	"rate-limiting-go/plugin/facts"
)

var cookies = facts.Header("Cookie")

// kongsHeaders are those that Kong sets or clears when it authenticates a request, each with the fact
// that it is set to, if there is one. Kong leaves in place a client's X_Consumer_ID, which nginx reads
// as the same header.
var kongsHeaders = map[string]facts.Fact{
	"x-consumer-id":           facts.ConsumerID,
	"x-consumer-username":     facts.ConsumerUsername,
	"x-consumer-custom-id":    facts.ConsumerCustomID,
	"x-consumer-groups":       "",
	"x-credential-identifier": "",
	"x-anonymous-consumer":    "",
	"x-authenticated-groups":  "",
	"x-authenticated-scope":   "",
	"x-authenticated-userid":  "",
}

// listHeaders are those whose lines make one list, with entries that many clients have in common, such as
// a proxy's address. The whole list is the identity, however it is split into lines.
var listHeaders = []string{"x-forwarded-for", "x-original-forwarded-for", "forwarded", "via", "cookie", "baggage"}

// dashed returns a header's name in lower case and with - for _.
func dashed(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func separatorOf(name string) string {
	if strings.EqualFold(name, "cookie") {
		return "; "
	}
	return ", "
}

// hostHeaders hold a host's name. Its case means nothing, and nor does the port after it: the client may
// write any, and still reach the same route.
var hostHeaders = []string{"host", "x-forwarded-host"}

// schemes are common ones of Authorization, as they are usually spelled. Servers accept them in any case.
var schemes = []string{"Bearer", "Basic", "Digest", "DPoP", "Token", "ApiKey"}

// canonicalHeader returns the one spelling of all values that a server may take for this one.
func canonicalHeader(name, value string) string {
	value = Canonical(value, false)
	if strings.ContainsFunc(value, isBlank) {
		value = strings.Join(strings.FieldsFunc(value, isBlank), " ")
	}
	name = dashed(name)
	switch {
	case name == "authorization" || name == "proxy-authorization":
		written, _, _ := strings.Cut(value, " ")
		if i := slices.IndexFunc(schemes, func(s string) bool { return strings.EqualFold(s, written) }); i >= 0 {
			return schemes[i] + value[len(written):]
		}
	case slices.Contains(hostHeaders, name):
		return canonicalHost(withoutPort(value))
	case name == "origin":
		return canonicalHost(value)
	case slices.Contains(listHeaders, name):
		return canonicalList(value, separatorOf(name))
	}
	return value
}

func canonicalHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// withoutPort cuts host at the first colon that is not inside the brackets of an IPv6 address.
func withoutPort(host string) string {
	if end := strings.IndexByte(host, ']'); end > 0 && host[0] == '[' {
		return host[:end+1]
	}
	name, _, _ := strings.Cut(host, ":")
	return name
}

// canonicalList spaces a list's entries alike, and drops the empty ones.
func canonicalList(list, separator string) string {
	var entries []string
	for entry := range strings.SplitSeq(list, separator[:1]) {
		if trimmed := trim(entry); trimmed != "" {
			entries = append(entries, trimmed)
		}
	}
	return strings.Join(entries, separator)
}

// HeaderValue returns the value by which a header would identify the request, or "". It is an error if
// the header has different ones.
func (r *Request) HeaderValue(name string) (string, error) { return only(r.claimedByHeader(name)) }

// HeaderFacts returns the facts that it takes to read a header, for most requests.
func HeaderFacts(name string) []facts.Fact {
	switch setTo, byKong := kongsHeaders[dashed(name)]; {
	case setTo != "":
		return []facts.Fact{facts.Header(name), setTo}
	case byKong:
		return []facts.Fact{facts.Header(name), facts.HeaderLines(name)}
	}
	return []facts.Fact{facts.Header(name)}
}

// Header returns the value of each of a header's lines, whether its name is spelled with - or _. It
// reports false if it cannot tell them all. Only a value that holds nginx's separator needs the costlier
// fact that tells the lines apart.
func (r *Request) Header(name string) (values []string, ok bool) {
	switch joined := r.Get(facts.Header(name)); {
	case joined == "":
		return nil, true
	case !strings.Contains(joined, separatorOf(name)):
		return []string{joined}, true
	}
	values, _, ok = r.headerLines(name)
	return values, ok
}

// headerLines returns the values of all of a header's lines, and of those that spell its name as given.
func (r *Request) headerLines(name string) (all, exact []string, ok bool) {
	for line := range strings.Lines(r.Get(facts.HeaderLines(name))) {
		spelling, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		all = append(all, value)
		if strings.EqualFold(spelling, name) {
			exact = append(exact, value)
		}
	}
	return all, exact, len(strings.Join(all, separatorOf(name))) == len(r.Get(facts.Header(name)))
}

// claimedByHeader returns the distinct values by which a header identifies the request, each in its
// canonical spelling.
func (r *Request) claimedByHeader(name string) ([]string, error) {
	lines, err := r.believedLines(name)
	distinct := lines[:0]
	for _, line := range lines {
		value := canonicalHeader(name, line)
		if value != "" && len(distinct) <= maxValues && !slices.Contains(distinct, value) {
			distinct = append(distinct, value)
		}
	}
	return distinct, err
}

// believedLines returns the values of the lines of a header that count.
//
// Whoever vouches for a header overwrites only one spelling of its name. So the lines that spell it as
// the config does go before any others, and for Kong's own headers no others count at all.
func (r *Request) believedLines(name string) ([]string, error) {
	joined := r.Get(facts.Header(name))
	common := dashed(name)
	setTo, byKong := kongsHeaders[common]
	isList := slices.Contains(listHeaders, common)
	switch {
	case joined == "":
		return nil, nil
	case setTo != "" && joined == r.Get(setTo), !byKong && !strings.Contains(joined, separatorOf(name)):
		return []string{joined}, nil
	case byKong || isList:
		name = common
	}

	all, lines, ok := r.headerLines(name)
	if !ok {
		return nil, ErrAmbiguous
	}
	hasText := func(value string) bool { return trim(value) != "" }
	if !byKong && !slices.ContainsFunc(lines, hasText) {
		lines = all
	}
	if isList {
		return []string{strings.Join(lines, separatorOf(name))}, nil
	}
	return lines, nil
}

// ownsHeader reports whether a header has one line, whose value names the authenticated consumer.
func (r *Request) ownsHeader(name string) bool {
	values, ok := r.Header(name)
	if !ok || len(values) != 1 {
		return false
	}
	value := strings.Trim(values[0], " \t") // HTTP's own white space, of which nginx removes only the spaces
	c := r.Consumer()
	return value != "" && (value == c.CustomID || c.hasTag("id:", value))
}
