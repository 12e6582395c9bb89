package quota

import (
	"cmp"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// targets returns the entities of each request that the client may send: one to each place, with each
// of its credentials.
func (s *subject) targets(kong *gateway.Gateway) []gateway.Target {
	places := slices.DeleteFunc(slices.Clone(kong.Places), func(p *gateway.Place) bool {
		return s.route.ID != "" && p.Route.ID != s.route.ID || s.service.ID != "" && p.Service.ID != s.service.ID
	})
	if len(places) == 0 {
		places = append(places, gateway.NewPlace(s.route, s.service))
	}
	var targets []gateway.Target
	for _, place := range places {
		for i := range s.credentials {
			targets = append(targets, gateway.Target{Place: place, Consumer: s.consumer, Credential: &s.credentials[i]})
		}
		if len(s.credentials) == 0 {
			targets = append(targets, gateway.Target{Place: place, Consumer: s.consumer})
		}
	}
	return targets
}

// A request is a [facts.Source] for what is known of one of the client's requests.
type request struct {
	gateway.Target
	given         facts.Map
	knowsConsumer bool // which consumer it has, if any, and with what tags
}

func (s *subject) request(target gateway.Target, l configured) *request {
	r := &request{
		Target:        target.SeenBy(l.instance.Name),
		given:         facts.Map{},
		knowsConsumer: s.listed || l.instance.Name == config.PreauthName,
	}
	if l.Identity.Uses(fields.ByPath) {
		r.given[facts.Path] = l.Identity.Path
	}
	if s.listed && r.Consumer != nil { // Kong sets these when it authenticates a request
		r.given[facts.Header("X-Consumer-ID")] = r.Consumer.ID
		r.given[facts.Header("X-Consumer-Username")] = r.Consumer.Username
		r.given[facts.Header("X-Consumer-Custom-ID")] = r.Consumer.CustomID
	}
	for fact, value := range s.facts {
		r.given[fact] = value
	}
	if !r.knowsConsumer && len(l.When.Groups) > 0 && !r.hasTag(fields.GroupPrefix) { // it may be a member
		member := *cmp.Or(r.Consumer, &gateway.Entity{})
		member.Tags = append(slices.Clone(member.Tags), fields.GroupPrefix+l.When.Groups[0])
		r.Consumer = &member
	}
	return r
}

func (r *request) hasTag(prefix string) bool {
	return r.Consumer != nil && slices.ContainsFunc(r.Consumer.Tags, func(tag string) bool {
		return strings.HasPrefix(tag, prefix)
	})
}

// Get implements [facts.Source].
func (r *request) Get(f facts.Fact) string { return cmp.Or(r.Target.Get(f), r.given[f]) }

// Knows tells an expression whether an empty fact is one that the request lacks, or one that nobody gave.
func (r *request) Knows(f facts.Fact) bool {
	if slices.Contains(facts.Consumer, f) {
		return r.knowsConsumer
	}
	_, isEntity := r.Lookup(f)
	isEntity = isEntity && (r.Route.ID != "" || r.Service.ID != "") // or the place stands for those of other files
	_, given := r.given[f]
	kind, _ := f.Split()
	describesBody := slices.Contains(identity.BodyFacts, f) && r.given[facts.Body] != ""
	return isEntity || given || describesBody || kind == "header_lines"
}

// A need is what one part of a limit's identity is made from.
type need struct {
	kind string // of the identity that the part gives
	flag string // what gives it
	met  bool
}

// needOf says what a request must have for one of a limit's identifiers.
func (s *subject) needOf(r *request, id *fields.Identity, by fields.Identifier) need {
	n := need{kind: string(by), flag: "--" + string(by)}
	switch by {
	case fields.ByConsumer:
		n.flag = "a consumer"
		n.met = s.namesConsumer()
	case fields.ByConsumerGroup:
		n.flag = "a consumer"
		n.met = r.knowsConsumer || s.partOfKind("group") != nil
	case fields.ByTag:
		n.flag = "a consumer"
		n.met = r.knowsConsumer || r.hasTag(id.TagPrefix)
	case fields.ByCredential:
		n.met = r.Credential != nil
	case fields.ByIP:
		n.met = r.Get(facts.IP) != ""
	case fields.ByRoute:
		n.met = r.Route.ID != ""
	case fields.ByService:
		n.met = r.Service.ID != "" || r.Route.ID != "" // a route may have no service
	case fields.ByGlobal, fields.ByPath:
		n.met = true
	case fields.ByHeader:
		n.kind = identity.OfHeader(id.HeaderName, "").Kind
		n.flag = "--header '" + id.HeaderName + ": VALUE'"
		n.met = r.Get(facts.Header(id.HeaderName)) != ""
	case fields.ByJWTClaim:
		n.kind = identity.OfClaims(id.JWTClaims, nil).Kind
		n.flag = "--claim " + strings.Join(id.JWTClaims, "=VALUE --claim ") + "=VALUE"
		n.met = s.givesFactsFor(n.kind)
	default:
		n.kind = identity.OfParameter(by, id.Parameter, "").Kind
		n.flag = "--" + strings.ReplaceAll(string(by), "_", "-") + " " + id.Parameter + "=VALUE"
		n.met = s.givesFactsFor(n.kind)
	}
	return n
}

func (s *subject) givesFactsFor(kind string) bool {
	part := s.partOfKind(kind)
	return part != nil && !part.opaque
}

// variableFlags says what gives an expression's variable, by how its name begins.
var variableFlags = []struct{ prefix, flag string }{
	{prefix: "consumer", flag: "a consumer"},
	{prefix: "http.headers", flag: "--header"},
	{prefix: "http.queries", flag: "--query"},
	{prefix: "http.body", flag: "--body"},
	{prefix: "http.path", flag: "--path"},
	{prefix: "net.src.ip", flag: "--ip"},
	{prefix: "access_token", flag: "--claim"},
}

// howToGive ends a sentence about a variable that is not known.
func howToGive(variable string) string {
	for _, v := range variableFlags {
		if strings.HasPrefix(variable, v.prefix) {
			return variable + ": give " + v.flag
		}
	}
	return variable + ", which only a running request has"
}
