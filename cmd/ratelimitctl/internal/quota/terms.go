package quota

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
)

// A By is a way to name a client. Each is the name of a flag.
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
	ByIdentity   By = "identity" // an audit record's identifier=identity
)

// A Term is one thing that the operator has said about a client.
type Term struct {
	By   By
	Text string
}

// groupPrefix begins the tag that puts a consumer in a group.
const groupPrefix = "group:"

// A namer builds a client from terms.
type namer struct {
	Client
	*Directory
	claims, claimed []string // names, and their values
	claimsAt        int      // all claims together make one part
	tags            []string
}

// Client resolves the terms. With none it returns the zero Client.
func (d *Directory) Client(ctx context.Context, terms []Term) (Client, error) {
	n := namer{Client: Client{facts: facts.Map{}}, Directory: d}
	for _, term := range terms {
		if term.Text == "" {
			return Client{}, fmt.Errorf("the %s is empty", term.By)
		}
		if err := n.add(ctx, term); err != nil {
			return Client{}, err
		}
	}
	if len(n.tags) > 0 {
		n.consumer = cmp.Or(n.consumer, &gateway.Entity{ID: unknown})
		n.consumer.Tags = append(n.consumer.Tags, n.tags...)
	}
	return n.Client, nil
}

func (n *namer) named(label, hint string, aliases ...identity.Identity) {
	n.parts = append(n.parts, part{label, aliases, hint})
}

func (n *namer) add(ctx context.Context, term Term) (err error) {
	text, label := term.Text, string(term.By)+" "+term.Text
	var known bool
	switch term.By {
	case ByConsumer, ByCustomID:
		return n.addConsumer(ctx, term)
	case ByCredential:
		return n.addCredential(ctx, text)
	case ByClaim, ByQuery, ByCookie, ByCapture, ByBody, ByIdentity:
		return n.addPair(term)
	case ByRoute:
		n.route, known, err = n.lookUp(ctx, gateway.Routes, text)
		n.named(label, n.hint(label, known), n.routeAliases(n.route)...)
	case ByService:
		n.service, known, err = n.lookUp(ctx, gateway.Services, text)
		n.named(label, n.hint(label, known), identity.OfService(n.service.ID), identity.OfService(dbless(gateway.Target{Place: &gateway.Place{Service: n.service}}).Service()))
	case ByIP:
		addr, err := netip.ParseAddr(strings.TrimSuffix(text, "/64"))
		if err != nil {
			return fmt.Errorf("--ip takes one address, not %q", text)
		}
		who := identity.OfIP(addr.String())
		n.facts[facts.IP] = addr.String()
		n.named("ip "+who.Value, "", who)
	case ByHeader:
		name, value, _ := strings.Cut(text, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); name == "" || value == "" {
			return errors.New("--header takes 'Name: value'")
		}
		who := identity.OfHeader(name, value)
		n.facts[facts.Header(name)], n.facts[facts.HeaderLines(name)] = value, strings.ToLower(name)+":"+value+"\n"
		n.named("header "+name+" "+who.Value, "", who)
	case ByGroup:
		n.tags = append(n.tags, groupPrefix+text)
		n.named(label, "", identity.OfGroup(text))
	case ByTag:
		n.tags = append(n.tags, text)
		n.named(label, "Give the whole tag, with its prefix, as in org:acme.", identity.OfTag(text))
	case ByPath:
		n.facts[facts.Path] = text
		n.named(label, "", identity.OfPath(text))
	case ByGlobal:
		n.named("the global counter", "", identity.OfGlobal())
	}
	return err
}

// dbless names the target's entities as the plugin does on DB-less Kong.
func dbless(t gateway.Target) *identity.Request {
	var request identity.Request
	request.Reset(t, identity.NewNames(fields.Scope{DBLess: true}, ""))
	return &request
}

// routeAliases covers a route without a name, which goes by its description and its service.
func (n *namer) routeAliases(route gateway.Entity) []identity.Identity {
	aliases := []identity.Identity{identity.OfRoute(route.ID)}
	if n.Gateway != nil && route.Name == "" {
		for _, place := range n.Gateway.Places {
			if place.Route.ID == route.ID {
				aliases = append(aliases, identity.OfRoute(dbless(gateway.Target{Place: place}).Route()))
			}
		}
	}
	return aliases
}

// addConsumer covers each counter_key. Only the consumer's own attributes are tried: the same text as
// another attribute may be someone else's.
func (n *namer) addConsumer(ctx context.Context, term Term) (err error) {
	var e gateway.Entity
	if term.By == ByCustomID {
		e, n.known, err = n.withCustomID(ctx, term.Text)
	} else {
		e, n.known, err = n.lookUp(ctx, gateway.Consumers, term.Text)
	}
	var aliases []identity.Identity
	for _, who := range []identity.Identity{{Kind: "consumer", Value: e.ID}, {Kind: "username", Value: e.Username}, {Kind: "custom_id", Value: e.CustomID}} {
		if who.Value != "" {
			aliases = append(aliases, who)
		}
	}
	label := "consumer " + e.Label()
	n.named(label, n.hint(label, n.known), aliases...)
	e.ID = cmp.Or(e.ID, unknown)
	if n.consumer = &e; err == nil && n.known && n.credentials == nil {
		n.credentials, err = n.credentialsOf(ctx, e)
	}
	return err
}

func (n *namer) addCredential(ctx context.Context, id string) error {
	if id = strings.ToLower(id); !gateway.IsID(id) {
		return errors.New("--credential takes the credential's id, a UUID, and not its key")
	}
	e, err := n.credential(ctx, id)
	n.credentials = []gateway.Entity{e}
	n.named("credential "+id, "DB-less Kong counts a key-auth or JWT credential by its key, which --admin looks up.",
		identity.OfCredential(id), identity.OfCredential(dbless(gateway.Target{Place: &gateway.Place{}, Credential: &e}).Credential()))
	return err
}

// addPair reads a term of the form name=value.
func (n *namer) addPair(term Term) error {
	name, value, _ := strings.Cut(term.Text, "=")
	if name == "" || value == "" {
		if term.By == ByIdentity {
			return errors.New("--identity takes IDENTIFIER=IDENTITY, the two fields of an audit record")
		}
		return fmt.Errorf("--%s takes NAME=VALUE", term.By)
	}
	add := func(f facts.Fact, separator, text string) {
		n.facts[f] = strings.TrimPrefix(n.facts[f]+separator+text, separator)
	}
	field := url.Values{name: {value}}.Encode()
	switch term.By {
	case ByIdentity:
		n.named("identity "+term.Text, "", recorded(name, value)...)
		return nil
	case ByClaim:
		n.addClaim(name, value)
		return nil
	case ByQuery:
		add(facts.Query, "&", field)
	case ByCookie:
		add(facts.Header("Cookie"), "; ", name+"="+url.PathEscape(value))
	case ByCapture:
		n.facts[facts.Capture(name)] = url.PathEscape(value)
	case ByBody:
		add(facts.Body, "&", field)
		n.facts[facts.ContentType] = "application/x-www-form-urlencoded"
	}
	who := identity.OfParameter(fields.Identifier(strings.ReplaceAll(string(term.By), "-", "_")), name, value)
	n.named(string(term.By)+" "+name+" "+who.Value, "Spell the name as the limit's parameter does.", who)
	return nil
}

func (n *namer) addClaim(name, value string) {
	if n.claims == nil {
		n.claimsAt, n.parts = len(n.parts), append(n.parts, part{})
	}
	n.claims, n.claimed = append(n.claims, name), append(n.claimed, value)
	who := identity.OfClaims(n.claims, n.claimed)
	n.parts[n.claimsAt] = part{"claims " + strings.Join(n.claims, ", ") + " " + who.Value, []identity.Identity{who}, "Give every claim of jwt_claims, in that order."}

	payload := map[string]string{}
	for i, name := range n.claims {
		payload[name] = n.claimed[i]
	}
	encoded, _ := json.Marshal(payload) // strings always encode
	n.facts[facts.Token] = "." + base64.RawURLEncoding.EncodeToString(encoded) + "."
}

// recorded returns the identities that an audit record may mean. It has the parts of a compound one
// unescaped, and a verified header's value in place of its digest.
func recorded(kind, value string) []identity.Identity {
	parts := split(limiter.Key{Kind: kind, Value: value})
	aliases := []identity.Identity{identity.Compound(parts...)}
	for i, p := range parts {
		if name, ok := strings.CutPrefix(p.Kind, "header."); ok {
			parts[i] = identity.OfHeader(name, p.Value)
			aliases = append(aliases, identity.Compound(parts...))
		}
	}
	return aliases
}
