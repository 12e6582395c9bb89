package ratelimit

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// methodOverrides are the headers by which many frameworks let a POST act as another method.
var methodOverrides = []facts.Fact{
	facts.Header("X-HTTP-Method-Override"), facts.Header("X-HTTP-Method"), facts.Header("X-Method-Override"),
}

// conditionFacts returns the facts that [planning.matches] starts with. There are none if all requests match.
func conditionFacts(when *config.Conditions) (list []facts.Fact) {
	add := func(wanted bool, more ...facts.Fact) {
		if wanted {
			list = append(list, more...)
		}
	}
	add(len(when.Methods) > 0, facts.Method)
	add(when.PathPrefix != "", facts.Path)
	add(len(when.Routes) > 0, facts.RouteID, facts.RouteName)
	add(len(when.Services) > 0, facts.ServiceID, facts.ServiceName)
	add(len(when.Groups) > 0, facts.Consumer...)
	for _, header := range when.Headers {
		list = append(list, header.Header)
	}
	return list
}

// matches reports whether a request meets all the conditions. Where the upstream may read a request in
// several ways, any of them will do.
func (p planning) matches(when *config.Conditions) bool {
	req := p.req
	if !p.inScope(when) || when.PathPrefix != "" && !req.PathHasPrefix(when.PathPrefix) {
		return false
	}
	for _, condition := range when.Headers {
		if !hasValue(req.Get(condition.Header), condition.Values) {
			return false
		}
	}
	return len(when.Methods) == 0 || hasMethod(req, when.Methods)
}

// inScope reports whether a request meets the conditions on its consumer, its route and its service.
func (p planning) inScope(when *config.Conditions) bool {
	return p.inGroups(when) && onRoutes(when, p.req) && onServices(when, p.req)
}

// concernsCaller reports whether a request for its usage can name a counter that the caller's other
// requests are charged to under this limit.
func (p planning) concernsCaller(limit *config.Limit) bool {
	when := &limit.When
	return !limit.DryRun && p.inGroups(when) &&
		(onRoutes(when, p.req) || !limit.Identity.Uses(fields.ByRoute)) &&
		(onServices(when, p.req) || !limit.Identity.Uses(fields.ByRoute, fields.ByService))
}

func (p planning) inGroups(when *config.Conditions) bool {
	return len(when.Groups) == 0 || when.GroupTags.HasAny(p.groupTags)
}

func onRoutes(when *config.Conditions, req *identity.Request) bool {
	return len(when.Routes) == 0 || slices.ContainsFunc(when.Routes, req.OnRoute)
}

func onServices(when *config.Conditions, req *identity.Request) bool {
	return len(when.Services) == 0 || slices.ContainsFunc(when.Services, req.OnService)
}

func hasMethod(req *identity.Request, methods []string) bool {
	if method := req.Method(); method != http.MethodPost || slices.Contains(methods, method) {
		return slices.Contains(methods, method)
	}
	req.Prefetch(methodOverrides)
	return slices.ContainsFunc(methodOverrides, func(header facts.Fact) bool {
		return hasValue(req.Get(header), methods)
	})
}

// hasValue reports whether a header lists one of the values, or has any value if none is given.
func hasValue(header string, values []string) bool {
	for entry := range strings.SplitSeq(header, ",") {
		entry = strings.TrimSpace(entry)
		isEntry := func(value string) bool { return strings.EqualFold(value, entry) }
		if entry != "" && len(values) == 0 || slices.ContainsFunc(values, isEntry) {
			return true
		}
	}
	return false
}

// bypassed reports whether a request has the secret header, or comes from one of the addresses.
func bypassed(b *config.Bypass, req *identity.Request) bool {
	if b.HeaderValue != "" {
		values, _ := req.Header(b.HeaderName)
		if len(values) == 1 && subtle.ConstantTimeCompare([]byte(values[0]), []byte(b.HeaderValue)) == 1 {
			return true
		}
	}
	if len(b.IPs) == 0 {
		return false
	}
	addr, _ := netip.ParseAddr(req.IP()) // no prefix contains an invalid address
	return slices.ContainsFunc(b.IPs, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
}
