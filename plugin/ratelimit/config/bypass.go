package config

import (
	"net/netip"

	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// Bypass names the requests that are neither counted nor limited. Any one match is enough.
type Bypass struct {
	IPs         []netip.Prefix
	Groups      []string
	GroupTags   TagSet // of Groups
	HeaderName  string
	HeaderValue string // empty if a vault reference did not resolve, and then matches nothing
}

var bypassField = schema.Field{
	Name: "bypass", Type: schema.Record,
	Doc:  "Requests that are neither counted nor limited. Any one match is enough.",
	Into: schema.Bind(func(c *Config, v schema.Values) { v.Fill(&c.Bypass) }),
	Fields: []schema.Field{
		{
			Name: "ips", Type: schema.Array, Must: must{schema.Length(0, 1024)},
			Elements:   &schema.Field{Type: schema.String, Must: fields.CIDR},
			Doc:        "Requests from these addresses. Kong believes `X-Forwarded-For` only from its `trusted_ips`.",
			Invariants: []schema.Invariant{addressesParse},
			Into: schema.Bind(func(b *Bypass, ranges []string) {
				for _, text := range ranges {
					if prefix, err := parsePrefix(text); err == nil {
						b.IPs = append(b.IPs, prefix)
					}
				}
			}),
		},
		{
			Name: "groups", Type: schema.Array, Must: must{schema.Length(0, fields.MaxGroups)},
			Elements: &schema.Field{Type: schema.String, Must: fields.GroupName},
			Doc:      "Consumers tagged `group:NAME` with one of these names.",
			Into:     schema.Bind(func(b *Bypass, names []string) { b.Groups = names }),
		},
		{
			Name: "header_name", Type: schema.String, Must: fields.HeaderName,
			Doc:  "Requests that carry `header_value` in this header. The upstream never sees the header.",
			Into: schema.Bind(func(b *Bypass, name string) { b.HeaderName = name }),
		},
		{
			Name: "header_value", Type: schema.String, Referenceable: true,
			Must:       must{schema.Length(1, fields.MaxSecret)},
			Doc:        "The secret in that header. A reference that does not resolve matches no request.",
			Invariants: []schema.Invariant{secretHasHeader},
			Into: schema.Bind(func(b *Bypass, secret string) {
				if b.HeaderName != "" {
					b.HeaderValue = secret
				}
			}),
		},
	},
	Checks: []schema.Check{
		{
			If: "header_name", Then: "header_value", Must: must{schema.Set},
			Refusal: "header_name needs header_value, the secret that the header must carry",
		},
		{
			If: "header_value", Then: "header_name", Must: must{schema.Set},
			Refusal: "header_value " + secretHasHeader.Refusal,
		},
	},
}

// parsePrefix reads a range or a single address. An IPv4-mapped one becomes IPv4, as a client's does.
func parsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		const mappedBits = 96
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix, err
}
