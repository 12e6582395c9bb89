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

// A Client is whom the operator means. It has one part, or each part of a compound identity, by which to
// find its counters. The rest says what is known of its requests.
type Client struct {
	parts []part

	consumer       *gateway.Entity // nil if none was named
	known          bool            // the directory has the consumer, so its tags are known
	credentials    []gateway.Entity
	route, service gateway.Entity
	facts          facts.Map
}

// A part is one identity, with the other names that its counters may go by.
type part struct {
	label   string // holds no header, claim or parameter value, which may be secret
	aliases []identity.Identity
	hint    string // why nothing might be found under those names
}

func (c Client) String() string {
	labels := make([]string, len(c.parts))
	for i, p := range c.parts {
		labels[i] = p.label
	}
	return strings.Join(labels, " and ")
}

func (c Client) groups() (groups []string) {
	if c.consumer != nil {
		for _, tag := range c.consumer.Tags {
			if group, ok := strings.CutPrefix(tag, groupPrefix); ok {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// owns reports whether a counter that the client's requests are charged to is the client's alone, as a
// consumer's credential is and its service is not.
func (c Client) owns(key limiter.Key) bool {
	if rest, ok := c.within(key); ok {
		return !slices.ContainsFunc(rest, func(who identity.Identity) bool { return !isPlace(who) })
	}
	return len(c.parts) == 1 && slices.ContainsFunc(split(key), func(who identity.Identity) bool {
		return !isPlace(who) && who.Kind != "group" && who.Kind != "tag"
	})
}

// spellings returns each identity that the client's parts make, in the order given.
func (c Client) spellings() []identity.Identity {
	choices := [][]identity.Identity{nil}
	for _, p := range c.parts {
		var longer [][]identity.Identity
		for _, choice := range choices {
			for _, alias := range p.aliases {
				longer = append(longer, append(slices.Clone(choice), alias))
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

// within reports whether a key's identity holds each of the client's parts, and returns the rest.
func (c Client) within(key limiter.Key) (rest []identity.Identity, ok bool) {
	rest = split(key)
	if len(c.parts) == 1 && c.parts[0].is(identity.Identity{Kind: key.Kind, Value: key.Value}) {
		return nil, true
	}
	for _, p := range c.parts {
		i := slices.IndexFunc(rest, p.is)
		if i < 0 {
			return nil, false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return rest, true
}

func (p part) is(who identity.Identity) bool {
	return slices.ContainsFunc(p.aliases, func(a identity.Identity) bool { return a.Kind == who.Kind && a.Value == who.Value })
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

// isPlace reports whether an identity says where a request went, rather than who sent it.
func isPlace(who identity.Identity) bool {
	return who.Kind == "route" || who.Kind == "service" || who.Kind == "path" || who.Kind == "global"
}
