package identity

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
)

// An Identity is whom a counter belongs to. Kind and Value are part of the counter's name in Redis,
// so changing how they are formed would lose every user's counts.
type Identity struct {
	Kind, Value string
	Shown       string // Value, unless it is the digest of something that is safe to show
}

func plain(kind, value string) Identity { return Identity{Kind: kind, Value: value, Shown: value} }

// OfConsumer returns a consumer's identity. A consumer that lacks the attribute goes by another. In
// particular one without a username goes by its custom_id, since DB-less Kong gives it a different id
// on each node.
func OfConsumer(c Consumer, key fields.CounterKey) Identity {
	switch {
	case key == fields.ConsumerUsername && c.Username != "":
		return plain("username", c.Username)
	case c.CustomID != "" && (key == fields.ConsumerCustomID || c.Username == ""):
		return plain("custom_id", c.CustomID)
	}
	return plain("consumer", c.ID)
}

// OfCredential returns the identity of the credential with the given id.
func OfCredential(id string) Identity { return plain("credential", id) }

// OfGroup returns the identity that a consumer group's members share.
func OfGroup(name string) Identity { return plain("group", name) }

// OfRoute returns the identity that a route's requests share.
func OfRoute(id string) Identity { return plain("route", id) }

// OfService returns the identity that a service's requests share.
func OfService(id string) Identity { return plain("service", id) }

// OfPath returns the identity that the requests to one path share.
func OfPath(path string) Identity { return plain("path", limiter.Digest(path)) }

// OfGlobal returns the identity that all requests share.
func OfGlobal() Identity { return plain("global", "all") }

// OfTag returns the identity that the consumers with one tag, such as org:acme, share.
func OfTag(tag string) Identity { return plain("tag", tag) }

// OfParameter returns the identity that a decoded value claims, for the identifier query, cookie,
// uri_capture or body. A body's field is most often a user name or an email address, so its case is ignored.
func OfParameter(by fields.Identifier, name, value string) Identity {
	return plain(string(by)+"."+name, limiter.Digest(Canonical(value, by == fields.ByBody)))
}

// OfHeader returns the identity that a header's value claims.
func OfHeader(name, value string) Identity {
	return plain("header."+dashed(name), limiter.Digest(canonicalHeader(name, value)))
}

// CustomKind is the Kind of an identity from [OfCustomKey].
const CustomKind = "custom_key"

// maxReadableKey is the length of the longest custom key that is stored as it is.
const maxReadableKey = 128

// OfCustomKey returns the identity that custom_key gives. A key that is to be hashed may be a client's
// text, and is then read like a parameter. A long or unprintable key is always hashed.
func OfCustomKey(key string, hashed bool) Identity {
	switch {
	case hashed && len(key) <= maxFieldBytes:
		return plain(CustomKind, limiter.Digest(Canonical(key, false)))
	case len(key) > maxReadableKey || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return plain(CustomKind, limiter.Digest(key))
	}
	return plain(CustomKind, key)
}

// OfClaims returns the identity of a token that has the given values for the named claims.
func OfClaims(names, values []string) Identity {
	return plain("jwt_claim."+join(names), limiter.Digest(join(values)))
}

// Compound returns the identity of several together.
func Compound(parts ...Identity) Identity {
	if len(parts) == 1 {
		return parts[0]
	}
	var kinds, values, shown []string
	for _, p := range parts {
		kinds = append(kinds, p.Kind)
		values = append(values, p.Value)
		shown = append(shown, p.Shown)
	}
	return Identity{Kind: join(kinds), Value: join(values), Shown: strings.Join(shown, ",")}
}

// join joins texts so that different lists never give the same result.
func join(texts []string) string {
	escaped := make([]string, len(texts))
	for i, text := range texts {
		escaped[i] = url.QueryEscape(text)
	}
	return strings.Join(escaped, ",")
}
