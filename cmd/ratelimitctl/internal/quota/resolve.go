package quota

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
)

// A resolver builds a subject from a client's parts.
type resolver struct {
	subject
	kong *gateway.Gateway

	tags                    []string
	claimNames, claimValues []string
	claimsAt                int // all claims together make one part
}

// ErrNoClient is the error of a call about one client that names none.
var ErrNoClient = invalid("client", "name a client: a consumer's username or id, or a flag such as --ip or --header")

func resolve(ctx context.Context, kong *gateway.Gateway, client Client) (*subject, error) {
	if len(client) == 0 {
		return nil, ErrNoClient
	}
	r := &resolver{subject: subject{facts: facts.Map{}}, kong: kong}
	for _, part := range client {
		if part.Text == "" {
			return nil, invalid("client", "the %s is empty", part.By)
		}
		err := r.add(ctx, part)
		if err != nil {
			return nil, err
		}
	}
	if len(r.tags) > 0 {
		tagged := *cmp.Or(r.consumer, &gateway.Entity{})
		tagged.Tags = append(r.tags, tagged.Tags...)
		r.consumer = &tagged
	}
	return &r.subject, nil
}

func (r *resolver) name(label, hint string, spellings ...identity.Identity) {
	r.identities = append(r.identities, named{label: label, spellings: spellings, hint: hint})
}

func (r *resolver) add(ctx context.Context, part Part) error {
	text := part.Text
	switch part.By {
	case ByConsumer, ByCustomID:
		return r.addConsumer(ctx, part)
	case ByArgument:
		return r.addArgument(ctx, text)
	case ByCredential:
		return r.addCredential(ctx, text)
	case ByRoute, ByService:
		return r.addPlace(part)
	case ByIP:
		return r.addAddress(text)
	case ByHeader:
		return r.addHeader(text)
	case ByClaim, ByQuery, ByCookie, ByCapture, ByBody:
		return r.addParameter(part)
	case ByIdentity:
		return r.addIdentity(ctx, text)
	case ByGroup:
		r.tags = append(r.tags, fields.GroupPrefix+text)
		r.name("group "+text, "", identity.OfGroup(text))
	case ByTag:
		r.tags = append(r.tags, text)
		r.name("tag "+text, "Give the whole tag, with its prefix, as in org:acme.", identity.OfTag(text))
	case ByPath:
		r.facts[facts.Path] = text
		r.name("path "+text, "", identity.OfPath(text))
	case ByGlobal:
		r.name("the global counter", "", identity.OfGlobal())
	default:
		return invalid("client", "a client cannot be named by %s", part.By)
	}
	return nil
}

// addArgument lets a consumer's name go first, so that no username can aim a command at another client.
func (r *resolver) addArgument(ctx context.Context, text string) error {
	if looksLikeIdentity(text) {
		_, listed, err := r.kong.Find(ctx, gateway.Consumers, text)
		if err != nil {
			return kongFailed(err)
		}
		if !listed {
			return r.addIdentity(ctx, text)
		}
	}
	return r.addConsumer(ctx, Part{By: ByConsumer, Text: text})
}

// opaqueKinds are how the kinds of identity begin that are not among [readableKinds].
var opaqueKinds = []string{
	"credential", "path", "header", "jwt_claim", "query", "cookie", "uri_capture", "body", identity.CustomKind,
}

// looksLikeIdentity reports whether text is IDENTIFIER=IDENTITY, with an identifier that the plugin has.
func looksLikeIdentity(text string) bool {
	kind, value, _ := strings.Cut(text, "=")
	kind, _, _ = strings.Cut(kind, ",")
	kind, _, _ = strings.Cut(kind, ".")
	_, readable := readableKinds[kind]
	return value != "" && (readable || slices.Contains(opaqueKinds, kind))
}

// hintAtAddress is for an address that was given as a consumer's name. It is empty for any other text.
func hintAtAddress(text string) string {
	if _, err := parseAddress(text); err != nil {
		return ""
	}
	return "To name the address, write ip=" + text + "."
}

// parseAddress reads an address, or the network that stands for an IPv6 client in a list.
func parseAddress(text string) (netip.Addr, error) {
	return netip.ParseAddr(strings.TrimSuffix(text, "/64"))
}

// unknownID stands for the id of a consumer of which only the custom_id is known.
const unknownID = "unknown"

// addConsumer covers each counter_key. Only the consumer's own attributes are tried: the same text as
// another attribute may be someone else's.
func (r *resolver) addConsumer(ctx context.Context, part Part) error {
	if r.consumer != nil {
		return invalid("client", "name only one consumer")
	}
	consumer, listed, err := r.findConsumer(ctx, part)
	if err != nil {
		return kongFailed(err)
	}
	r.consumer = &consumer
	r.listed = listed

	var spellings []identity.Identity
	for _, who := range []identity.Identity{
		{Kind: "consumer", Value: consumer.ID},
		{Kind: "username", Value: consumer.Username},
		{Kind: "custom_id", Value: consumer.CustomID},
	} {
		if who.Value != "" {
			spellings = append(spellings, who)
		}
	}
	r.name("consumer "+consumer.Label(), hintAtAddress(part.Text), spellings...)
	consumer.ID = cmp.Or(consumer.ID, unknownID)

	if listed && r.credentials == nil {
		r.credentials, err = r.kong.CredentialsOf(ctx, consumer)
	}
	return kongFailed(err)
}

func (r *resolver) findConsumer(ctx context.Context, part Part) (consumer gateway.Entity, listed bool, err error) {
	if part.By == ByCustomID {
		consumer, listed, err = r.kong.FindCustomID(ctx, part.Text)
		consumer.CustomID = part.Text
		return consumer, listed, err
	}
	consumer, listed, err = r.kong.Find(ctx, gateway.Consumers, part.Text)
	if !listed {
		return gateway.Guess(gateway.Consumers, part.Text), false, err
	}
	consumer.Assumed = consumer.Assumed && !gateway.IsID(part.Text)
	return consumer, true, nil
}

func (r *resolver) addCredential(ctx context.Context, text string) error {
	id := strings.ToLower(text)
	if !gateway.IsID(id) {
		return invalid("client", "--credential takes the credential's id, a UUID, and not its key")
	}
	credential, _, err := r.kong.Find(ctx, gateway.Credentials, id)
	credential.ID = id
	r.credentials = []gateway.Entity{credential}
	onDBLess := gateway.Target{Place: &gateway.Place{}, Credential: &credential}.DBLess().Credential()
	r.name("credential "+id, "DB-less Kong counts a key-auth or JWT credential by its key, which --admin looks up.",
		identity.OfCredential(id), identity.OfCredential(onDBLess))
	return kongFailed(err)
}

// addPlace covers a route or a service without a name, which on DB-less Kong goes by a digest of what it is.
func (r *resolver) addPlace(part Part) error {
	kind, named := gateway.Routes, &r.route
	if part.By == ByService {
		kind = gateway.Services
		named = &r.service
	}
	add := func(e gateway.Entity, onDBLess string) {
		*named = e
		r.name(string(part.By)+" "+e.Label(), "",
			identity.Identity{Kind: string(part.By), Value: e.ID},
			identity.Identity{Kind: string(part.By), Value: onDBLess})
	}
	for _, place := range r.kong.Places {
		request := gateway.Target{Place: place}.DBLess()
		e, onDBLess := place.Route, request.Route()
		if part.By == ByService {
			e = place.Service
			onDBLess = request.Service()
		}
		if e.Name == part.Text || e.ID == strings.ToLower(part.Text) || onDBLess == part.Text {
			add(e, onDBLess)
			return nil
		}
	}
	guess := gateway.Guess(kind, part.Text)
	if r.kong.Live && guess.Assumed {
		return &NotFoundError{Field: "client", Problem: "Kong has no " + string(part.By) + " " + part.Text}
	}
	add(guess, guess.ID)
	return nil
}

func (r *resolver) addAddress(text string) error {
	addr, err := parseAddress(text)
	if err != nil {
		return invalid("client", "--ip takes one address, not %q", text)
	}
	who := identity.OfIP(addr.String())
	r.facts[facts.IP] = addr.String()
	r.name("ip "+who.Value, "", who)
	return nil
}

func (r *resolver) addHeader(text string) error {
	name, value, _ := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	value = strings.TrimSpace(value)
	if name == "" || value == "" {
		return invalid("client", "--header takes 'Name: value'")
	}
	who := identity.OfHeader(name, value)
	r.facts[facts.Header(name)] = value
	r.facts[facts.HeaderLines(name)] = strings.ToLower(name) + ":" + value + "\n"
	r.name("header "+name+" "+who.Value, "", who)
	return nil
}

func (r *resolver) addParameter(part Part) error {
	name, value, _ := strings.Cut(part.Text, "=")
	if name == "" || value == "" {
		return invalid("client", "--%s takes NAME=VALUE", part.By)
	}
	extend := func(f facts.Fact, separator, text string) {
		r.facts[f] = strings.TrimPrefix(r.facts[f]+separator+text, separator)
	}
	formField := url.Values{name: {value}}.Encode()
	switch part.By {
	case ByClaim:
		r.addClaim(name, value)
		return nil
	case ByQuery:
		extend(facts.Query, "&", formField)
	case ByCookie:
		extend(facts.Header("Cookie"), "; ", name+"="+url.PathEscape(value))
	case ByCapture:
		r.facts[facts.Capture(name)] = url.PathEscape(value)
	case ByBody:
		extend(facts.Body, "&", formField)
		r.facts[facts.ContentType] = "application/x-www-form-urlencoded"
	}
	who := identity.OfParameter(fields.Identifier(strings.ReplaceAll(string(part.By), "-", "_")), name, value)
	r.name(string(part.By)+" "+name+" "+who.Value, "Spell the name as the limit's parameter does.", who)
	return nil
}

func (r *resolver) addClaim(name, value string) {
	if r.claimNames == nil {
		r.claimsAt = len(r.identities)
		r.identities = append(r.identities, named{})
	}
	r.claimNames = append(r.claimNames, name)
	r.claimValues = append(r.claimValues, value)
	who := identity.OfClaims(r.claimNames, r.claimValues)
	r.identities[r.claimsAt] = named{
		label:     "claims " + strings.Join(r.claimNames, ", ") + " " + who.Value,
		spellings: []identity.Identity{who},
		hint:      "Give every claim of jwt_claims, in that order.",
	}

	payload := map[string]string{}
	for i, name := range r.claimNames {
		payload[name] = r.claimValues[i]
	}
	encoded, _ := json.Marshal(payload) // strings always encode
	r.facts[facts.Token] = "." + base64.RawURLEncoding.EncodeToString(encoded) + "."
}

// readableKinds are the kinds of identity whose value is what an operator would give to the flag.
var readableKinds = map[string]By{
	"consumer": ByConsumer, "username": ByConsumer, "custom_id": ByCustomID,
	"ip": ByIP, "tag": ByTag, "group": ByGroup, "route": ByRoute, "service": ByService, "global": ByGlobal,
}

// addIdentity reads the name of a counter, and takes each of its parts for what it stands for.
func (r *resolver) addIdentity(ctx context.Context, text string) error {
	kind, value, _ := strings.Cut(text, "=")
	if kind == "" || value == "" {
		return invalid("client", "an identity is IDENTIFIER=IDENTITY, as in a row of usage or an audit record")
	}
	if strings.Contains(kind, ",") {
		value = strings.ReplaceAll(value, ", ", ",") // a list prints a space between the parts
	}
	for _, who := range split(limiter.Key{Kind: kind, Value: value}) {
		by, readable := readableKinds[who.Kind]
		if !readable {
			r.identities = append(r.identities, opaque(who))
			continue
		}
		err := r.add(ctx, Part{By: by, Text: who.Value})
		if err != nil {
			return err
		}
		if added := &r.identities[len(r.identities)-1]; !added.is(who) {
			added.spellings = append(added.spellings, who)
		}
	}
	return nil
}

// opaque returns a part of which only the identity is known. An audit record has a verified header's value
// where the counter has its digest.
func opaque(who identity.Identity) named {
	n := named{label: who.Kind + " " + who.Value, spellings: []identity.Identity{who}, opaque: true}
	if header, ok := strings.CutPrefix(who.Kind, "header."); ok {
		digested := identity.OfHeader(header, who.Value)
		n.spellings = append(n.spellings, digested)
		if len(who.Value) != len(digested.Value) {
			n.spellings = n.spellings[1:]
		}
	}
	return n
}
