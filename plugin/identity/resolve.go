package identity

import (
	"slices"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
)

// A Resolver finds the identities of one request.
type Resolver struct {
	Request       *Request
	Group         string // the consumer's entry in group_limits, if any
	RejectMissing bool

	// Fallbacks gains an entry whenever the request lacks an identifier.
	Fallbacks []Fallback
}

// A Fallback says that a request lacked the identifier From, and was counted by To instead.
type Fallback struct {
	From, To fields.Identifier
}

// fallbacks is the order in which other identifiers stand in for a missing one.
var fallbacks = []fields.Identifier{fields.ByConsumer, fields.ByCredential, fields.ByIP}

// FallbackFacts are the facts that identify a request which lacks its identifier.
var FallbackFacts = []facts.Fact{facts.CredentialID, facts.IP}

// Facts returns the facts that resolving id starts with. The body is not among them: it is read only
// when a request turns out to need it.
func Facts(id *fields.Identity) (list []facts.Fact) {
	if id.VerifyHeader || id.Uses(fields.ByConsumer, fields.ByConsumerGroup, fields.ByTag) {
		list = append(list, facts.Consumer...)
	}
	if id.HeaderName != "" {
		list = append(list, HeaderFacts(id.HeaderName)...)
	}
	for _, by := range id.By {
		switch by {
		case fields.ByCredential:
			list = append(list, facts.CredentialID)
		case fields.ByIP:
			list = append(list, facts.IP)
		case fields.ByService:
			list = append(list, facts.ServiceID, facts.ServiceName)
		case fields.ByRoute:
			list = append(list, facts.RouteID, facts.RouteName)
		case fields.ByPath:
			list = append(list, facts.Path)
		case fields.ByJWTClaim:
			list = append(list, facts.Token)
		case fields.ByQuery:
			list = append(list, facts.Query)
		case fields.ByCookie:
			list = append(list, cookies)
		case fields.ByCapture:
			list = append(list, facts.Capture(id.Parameter))
		case fields.ByBody:
			list = append(list, BodyFacts...)
		}
	}
	return list
}

// Resolve appends the request's identities under id to found. There is one, unless a header or a
// parameter has several values. Nobody knows which of them the upstream will believe, so the request
// is charged to each. An error is a [*Refusal].
func (r *Resolver) Resolve(id *fields.Identity, found []Identity) ([]Identity, error) {
	err := r.Request.Verify(id)
	if err != nil {
		return found, err
	}

	// The values of each part go at the end of found, and are then replaced by their combinations.
	start := len(found)
	counts := make([]int, 0, 4)
	combinations := 1
	for _, by := range id.By {
		before := len(found)
		found, err = r.valuesOrFallback(id, by, found)
		if err != nil {
			return found[:start], err
		}
		counts = append(counts, len(found)-before)
		combinations *= len(found) - before
	}
	switch {
	case combinations > maxValues:
		return found[:start], ErrAmbiguous
	case len(id.By) == 1:
		return found, nil
	}
	end := len(found)
	for n := range combinations {
		found = append(found, combination(found[start:end], counts, n))
	}
	return slices.Delete(found, start, end), nil
}

// combination returns the n'th way to pick one value of each part. counts says how many each part has.
func combination(values []Identity, counts []int, n int) Identity {
	parts := make([]Identity, 0, 4)
	for _, count := range counts {
		parts = append(parts, values[n%count])
		values = values[count:]
		n /= count
	}
	return Compound(parts...)
}

// Verify returns [ErrUnverified] if id has verify_header, and the header is not the consumer's.
func (r *Request) Verify(id *fields.Identity) error {
	if id.VerifyHeader && !r.ownsHeader(id.HeaderName) {
		return ErrUnverified
	}
	return nil
}

// valuesOrFallback appends at least one identity to found, unless it returns an error.
func (r *Resolver) valuesOrFallback(id *fields.Identity, by fields.Identifier, found []Identity) ([]Identity, error) {
	before := len(found)
	found, err := r.values(id, by, found)
	if err != nil || len(found) > before {
		return found, err
	}

	// Only a consumer that lacks a group or a tag stands for itself.
	others := fallbacks
	if by != fields.ByConsumerGroup && by != fields.ByTag {
		others = fallbacks[1:]
	}
	for _, other := range others {
		// An authenticated request has the identity that consumer and consumer-group ask for.
		if r.RejectMissing && (other == fields.ByIP || by != fields.ByConsumer && by != fields.ByConsumerGroup) {
			break
		}
		if other == fields.ByCredential {
			r.Request.Prefetch(FallbackFacts)
		}
		if who := r.value(id, other); who.Value != "" {
			r.Fallbacks = append(r.Fallbacks, Fallback{From: by, To: other})
			return append(found, who), nil
		}
	}
	return found, ErrUnidentified
}

// values appends the distinct identities that the request has for one identifier.
func (r *Resolver) values(id *fields.Identity, by fields.Identifier, found []Identity) (_ []Identity, err error) {
	var values []string
	switch req := r.Request; by {
	case fields.ByHeader:
		values, err = req.claimedByHeader(id.HeaderName)
		for _, value := range values {
			who := OfHeader(id.HeaderName, value)
			if id.VerifyHeader {
				who.Shown = value
			}
			found = append(found, who)
		}
		return found, err
	case fields.ByQuery:
		values, err = queryValues(req.Get(facts.Query), id.Parameter)
	case fields.ByCookie:
		values, err = cookieValues(req.Get(cookies), id.Parameter)
	case fields.ByBody:
		values, err = req.readBody().field(id.Parameter)
	default:
		if who := r.value(id, by); who.Value != "" {
			found = append(found, who)
		}
	}
	before := len(found)
	for _, value := range values {
		if who := OfParameter(by, id.Parameter, value); !slices.Contains(found[before:], who) {
			found = append(found, who)
		}
	}
	return found, err
}

// value returns the identity for an identifier that has one value at most. It is empty if there is none.
func (r *Resolver) value(id *fields.Identity, by fields.Identifier) Identity {
	switch req := r.Request; by {
	case fields.ByConsumer:
		if c := req.Consumer(); c.ID != "" {
			return OfConsumer(c, id.CounterKey)
		}
	case fields.ByConsumerGroup:
		if r.Group != "" {
			return OfGroup(r.Group)
		}
		return OfGroup(req.Consumer().FirstTag(fields.GroupPrefix))
	case fields.ByTag:
		return OfTag(req.Consumer().firstWith(id.TagPrefix))
	case fields.ByCredential:
		return OfCredential(req.Credential())
	case fields.ByIP:
		return OfIP(req.IP())
	case fields.ByService:
		return OfService(req.Service())
	case fields.ByRoute:
		return OfRoute(req.Route())
	case fields.ByGlobal:
		return OfGlobal()
	case fields.ByPath:
		if req.PathIs(id.Path) {
			return OfPath(id.Path)
		}
	case fields.ByCapture:
		if value := captureValue(req.Get(facts.Capture(id.Parameter))); value != "" {
			return OfParameter(by, id.Parameter, value)
		}
	case fields.ByJWTClaim:
		if values, ok := claims(req.Get(facts.Token), id.JWTClaims); ok {
			return OfClaims(id.JWTClaims, values)
		}
	}
	return Identity{}
}
