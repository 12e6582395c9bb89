package quota

import (
	"net/url"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

// A Client is whom a call is about. It has one part, or each part of a compound identity.
type Client []Part

// A Part is one thing that is known of a client.
type Part struct {
	By   By
	Text string
}

// A By is a way to name a client. Each but [ByArgument] is the name of a flag.
type By string

// The ways.
const (
	ByConsumer   By = "consumer" // a username or an id
	ByCustomID   By = "custom-id"
	ByCredential By = "credential"
	ByIP         By = "ip"
	ByHeader     By = "header" // Name: value
	ByClaim      By = "claim"  // name=value, as are the next four
	ByQuery      By = "query"
	ByCookie     By = "cookie"
	ByCapture    By = "uri-capture"
	ByBody       By = "body"
	ByGroup      By = "group"
	ByTag        By = "tag"
	ByRoute      By = "route"
	ByService    By = "service"
	ByPath       By = "path"
	ByGlobal     By = "global"   // its text is not read
	ByIdentity   By = "identity" // identifier=identity, as in a row or an audit record

	// ByArgument is a consumer, or else identifier=identity if no consumer has that name.
	ByArgument By = "argument"
)

// ParseClient reads a consumer's username or id, or IDENTIFIER=IDENTITY. A consumer whose username holds
// an equals sign is written as username=NAME.
func ParseClient(text string) Client {
	if strings.Contains(text, "=") {
		return Client{{By: ByIdentity, Text: text}}
	}
	return Client{{By: ByConsumer, Text: text}}
}

// A subject is a [Client] after its names have been looked up.
type subject struct {
	identities []named // one for each part

	// These are what is known of its requests.
	consumer       *gateway.Entity // nil if none was named; without an id if only a tag or a group was
	listed         bool            // the gateway has the consumer, so its tags and credentials are known
	credentials    []gateway.Entity
	route, service gateway.Entity
	facts          facts.Map
}

// A named is one part of a client.
type named struct {
	label     string              // holds no header, claim or parameter value, which may be secret
	spellings []identity.Identity // what its counters may go by
	opaque    bool                // only the identity is known, and not the facts that it is made from
	hint      string              // why nothing might be found under those spellings
}

func (n named) is(who identity.Identity) bool {
	return slices.ContainsFunc(n.spellings, func(s identity.Identity) bool {
		return s.Kind == who.Kind && s.Value == who.Value
	})
}

func (s *subject) String() string {
	labels := make([]string, len(s.identities))
	for i, n := range s.identities {
		labels[i] = n.label
	}
	return strings.Join(labels, " and ")
}

func (s *subject) namesConsumer() bool { return s.consumer != nil && s.consumer.ID != "" }

// partOfKind returns the part that gives an identity of one kind, or nil.
func (s *subject) partOfKind(kind string) *named {
	for i, n := range s.identities {
		if n.spellings[0].Kind == kind {
			return &s.identities[i]
		}
	}
	return nil
}

// within reports whether a key's identity holds each of the client's parts, and returns its other parts.
func (s *subject) within(key limiter.Key) (others []identity.Identity, ok bool) {
	others = split(key)
	for _, n := range s.identities {
		i := slices.IndexFunc(others, n.is)
		if i < 0 {
			return nil, false
		}
		others = slices.Delete(others, i, i+1)
	}
	return others, true
}

// isNamedBy reports whether a key is the client's identity, alone or with a route, a service or a path. A
// key that combines it with anything else, such as an address with a consumer, is another client's too.
func (s *subject) isNamedBy(key limiter.Key) bool {
	others, ok := s.within(key)
	return ok && !slices.ContainsFunc(others, isSender)
}

// owns reports whether a counter that the client's requests are charged to is the client's alone, as a
// consumer's credential is and its organisation is not.
func (s *subject) owns(key limiter.Key) bool {
	if _, ok := s.within(key); ok {
		return s.isNamedBy(key)
	}
	return len(s.identities) == 1 && slices.ContainsFunc(split(key), func(who identity.Identity) bool {
		return isSender(who) && !slices.Contains([]string{"group", "tag", identity.CustomKind}, who.Kind)
	})
}

// spellings returns each identity that the client's parts make, in the order given.
func (s *subject) spellings() []identity.Identity {
	choices := [][]identity.Identity{nil}
	for _, n := range s.identities {
		var longer [][]identity.Identity
		for _, choice := range choices {
			for _, spelling := range n.spellings {
				longer = append(longer, append(slices.Clone(choice), spelling))
			}
		}
		choices = longer
	}
	identities := make([]identity.Identity, len(choices))
	for i, choice := range choices {
		identities[i] = identity.Compound(choice...)
	}
	return identities
}

// split is the inverse of [identity.Compound]. A lone identity may have commas in its kind or in its
// value, but never in both.
func split(key limiter.Key) []identity.Identity {
	kinds, values := strings.Split(key.Kind, ","), strings.Split(key.Value, ",")
	if len(kinds) == 1 || len(kinds) != len(values) {
		return []identity.Identity{{Kind: key.Kind, Value: key.Value}}
	}
	parts := make([]identity.Identity, len(kinds))
	for i := range parts {
		parts[i].Kind, _ = url.QueryUnescape(kinds[i]) // what does not decode matches nobody
		parts[i].Value, _ = url.QueryUnescape(values[i])
	}
	return parts
}

// isSender reports whether an identity says who sent a request, rather than where it went.
func isSender(who identity.Identity) bool {
	return !slices.Contains([]string{"route", "service", "path", "global"}, who.Kind)
}
