package fields

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"rate-limiting-go/plugin/schema"
)

// An Identifier is one kind of identity, spelled as in the config.
type Identifier string

// The identifiers.
const (
	ByConsumer      Identifier = "consumer"
	ByCredential    Identifier = "credential"
	ByIP            Identifier = "ip"
	ByService       Identifier = "service"
	ByRoute         Identifier = "route"
	ByHeader        Identifier = "header"
	ByPath          Identifier = "path"
	ByConsumerGroup Identifier = "consumer-group"
	ByJWTClaim      Identifier = "jwt_claim"
	ByGlobal        Identifier = "global"
	ByTag           Identifier = "tag"
	ByQuery         Identifier = "query"
	ByCookie        Identifier = "cookie"
	ByCapture       Identifier = "uri_capture"
	ByBody          Identifier = "body"
)

// A CounterKey is the attribute that names a consumer's counters.
type CounterKey string

// The counter keys.
const (
	ConsumerID       CounterKey = "consumer.id"
	ConsumerUsername CounterKey = "consumer.username"
	ConsumerCustomID CounterKey = "consumer.custom_id"
)

// An Identity says whose requests a limit counts together.
type Identity struct {
	By           []Identifier // one, or the parts of a compound identifier
	CounterKey   CounterKey
	HeaderName   string
	VerifyHeader bool
	Path         string
	JWTClaims    []string
	TagPrefix    string
	Parameter    string
}

// Uses reports whether any of the identifiers is a part of id.
func (id *Identity) Uses(identifiers ...Identifier) bool {
	return slices.ContainsFunc(id.By, func(by Identifier) bool { return slices.Contains(identifiers, by) })
}

var identifiers = schema.OneOf(
	ByConsumer, ByCredential, ByIP, ByService, ByRoute, ByHeader, ByPath, ByConsumerGroup, ByJWTClaim,
	ByGlobal, ByTag, ByQuery, ByCookie, ByCapture, ByBody,
)

// IdentityFields returns the fields that [ResolveIdentity] reads, for a record that also has
// [IdentityChecks]. With byDefault empty, identifier has no default.
func IdentityFields(byDefault Identifier) []schema.Field {
	identifier := schema.Field{
		Name: "identifier", Type: schema.String, Must: must{identifiers}, IfUnset: "the whole namespace",
		Doc: "Whose requests count together. `consumer-group` is the consumer's entry in `group_limits`, " +
			"or else its first `group:` tag alphabetically.",
		Into: intoIdentifier,
	}
	if byDefault != "" {
		identifier.Default = string(byDefault)
	}
	return slices.Concat([]schema.Field{identifier}, identifierDetails)
}

var intoIdentifier = schema.Bind(func(id *Identity, name string) { id.By = []Identifier{Identifier(name)} })

// identifierDetails are bound in this order, so each way to name the identifier replaces those before it, and
// a setting that no identifier uses is left out.
var identifierDetails = []schema.Field{
	{
		Name: "limit_by", Type: schema.String, Must: must{identifiers},
		Doc:  "Another name for `identifier`. If both are set, `limit_by` is used.",
		Into: intoIdentifier,
	},
	{
		Name: "compound_identifier", Type: schema.Array, Must: must{schema.Length(0, 9)},
		Elements: &schema.Field{Type: schema.String, Must: must{identifiers}},
		Doc: "Gives each combination of these identifiers its own counter: `[consumer, route]` limits each " +
			"consumer on each route. It replaces `identifier` and `limit_by`.",
		Into: schema.Bind(func(id *Identity, names []string) {
			if len(names) > 0 {
				id.By = nil
			}
			for _, name := range names {
				if !id.Uses(Identifier(name)) {
					id.By = append(id.By, Identifier(name))
				}
			}
		}),
	},
	{
		Name: "counter_key", Type: schema.String, Default: string(ConsumerID),
		Must: must{schema.OneOf(ConsumerID, ConsumerUsername, ConsumerCustomID)},
		Doc:  "The attribute that names a consumer's counters.",
		Into: schema.Bind(func(id *Identity, key string) { id.CounterKey = CounterKey(key) }),
	},
	{
		Name: "verify_header", Type: schema.Boolean, Default: false,
		Doc: "Accepts the header `header_name` only if its value is the authenticated consumer's `custom_id`, or " +
			"the consumer has the tag `id:VALUE`. Any other value gets 403, and so does a missing or repeated header.",
		Invariants: []schema.Invariant{verifiesAnIdentifier},
		Into:       schema.Bind(func(id *Identity, on bool) { id.VerifyHeader = on }),
	},
	{
		Name: "header_name", Type: schema.String, Must: HeaderName,
		Doc: "The header that the identifier `header` reads.",
		Into: schema.Bind(func(id *Identity, name string) {
			if id.VerifyHeader || id.Uses(ByHeader) {
				id.HeaderName = name
			}
		}),
	},
	{
		Name: "path", Type: schema.String, Must: URLPath,
		Doc: "The path whose requests the identifier `path` counts together.",
		Into: schema.Bind(func(id *Identity, path string) {
			if id.Uses(ByPath) {
				id.Path = NormalizePath(path)
			}
		}),
	},
	{
		Name: "jwt_claims", Type: schema.Array, Default: []string{"sub"}, Must: must{schema.Length(1, 8)},
		Elements: &schema.Field{Type: schema.String, Must: must{schema.Length(1, 256)}},
		Doc: "The claims that the identifier `jwt_claim` reads from the token that Kong's jwt plugin verified. " +
			"Dots reach a nested claim, as in `org.id`.",
		Into: schema.Bind(func(id *Identity, claims []string) {
			if id.Uses(ByJWTClaim) {
				id.JWTClaims = claims
			}
		}),
	},
	{
		Name: "tag_prefix", Type: schema.String, Must: tagText,
		Doc: "The start of the consumer tag that the identifier `tag` reads. " +
			"With `org:`, all consumers tagged `org:acme` count together.",
		Into: schema.Bind(func(id *Identity, prefix string) {
			if id.Uses(ByTag) {
				id.TagPrefix = prefix
			}
		}),
	},
	{
		Name: "parameter", Type: schema.String, Must: must{schema.Length(1, 256)},
		Doc: "The query parameter, cookie, capture of the route's path, or JSON or form field that the identifier " +
			"`query`, `cookie`, `uri_capture` or `body` reads. Dots reach a nested field, as in `user.email`.",
		Into: schema.Bind(func(id *Identity, name string) {
			if id.Uses(ByQuery, ByCookie, ByCapture, ByBody) {
				id.Parameter = name
			}
		}),
	},
}

var verifiesAnIdentifier = schema.Invariant{
	Name:    "verified_header_is_no_identifier",
	Refusal: "needs header as the identifier, or as part of compound_identifier",
	Instead: "the header is verified, but requests are not counted by it",
	Broken: func(v schema.Values) bool {
		id := ResolveIdentity(v)
		return id.VerifyHeader && !id.Uses(ByHeader)
	},
	Lua: `
		local names = r.compound_identifier or {}
		if #names == 0 then names = { r.limit_by or r.identifier } end
		return r.verify_header and not any(names, function(name) return name == "header" end)`,
}

// IdentityChecks tie the fields of [IdentityFields] together.
var IdentityChecks = slices.Concat(
	identifierNeeds(ByHeader, "header_name"),
	identifierNeeds(ByPath, "path"),
	identifierNeeds(ByTag, "tag_prefix"),
	identifierNeeds(ByQuery, "parameter"),
	identifierNeeds(ByCookie, "parameter"),
	identifierNeeds(ByCapture, "parameter"),
	identifierNeeds(ByBody, "parameter"),
	[]schema.Check{{
		If: "verify_header", Is: must{schema.True}, Then: "header_name", Must: must{schema.Set},
		Refusal: "verify_header needs header_name, and header as the identifier",
	}},
)

// MissingIdentifierField declares on_missing_identifier. store is told whether it is reject.
func MissingIdentifierField[T any](store func(target *T, reject bool)) schema.Field {
	return schema.Field{
		Name: "on_missing_identifier", Type: schema.String, Default: "ip", Must: must{schema.OneOf("ip", "reject")},
		Doc: "What happens to a request that lacks the identifier. `ip` counts it by its credential, " +
			"or by its address if it has none. `reject` answers 403.",
		Into: schema.Bind(func(target *T, action string) { store(target, action == "reject") }),
	}
}

// identifierNeeds requires a field wherever the identifier is named.
func identifierNeeds(by Identifier, field string) []schema.Check {
	check := func(where string, is schema.Constraint) schema.Check {
		return schema.Check{
			If: where, Is: must{is}, Then: field, Must: must{schema.Set},
			Refusal: where + " " + string(by) + " needs the field " + field,
		}
	}
	return []schema.Check{
		check("identifier", schema.OneOf(by)),
		check("limit_by", schema.OneOf(by)),
		check("compound_identifier", schema.Contains(by)),
	}
}

// ResolveIdentity reads the fields of [IdentityFields] from v. By is empty if v names no identifier
// and has no default. Settings that no identifier in By uses are left empty.
func ResolveIdentity(v schema.Values) Identity {
	var id Identity
	v.Fill(&id)
	return id
}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// NormalizePath spells the escapes in a configured path as Kong spells those in a request's:
// reserved characters stay escaped, in upper case, and all others are decoded.
func NormalizePath(path string) string {
	return percentEscape.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, err := url.PathUnescape(escape)
		if err != nil || strings.ContainsAny(decoded, "!*'();:@&=+$,/?%#[]") {
			return strings.ToUpper(escape)
		}
		return decoded
	})
}
