package importer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A successor is a main limit or a rule that has taken the place of a bundled plugin's limit.
type successor struct {
	instance  *gateway.Instance
	limit     *config.Limit
	namespace string
	planner   *ratelimit.Planner
	place     *gateway.Place
	summary   *Limit
}

// An owner is whose counts under one origin a successor takes over: everybody's, or those of one consumer
// that has its own instance.
type owner struct {
	origin
	consumer string
}

// successors finds the successors of each origin.
type successors struct {
	*directory
	dbless  bool
	byOwner map[owner][]*successor
	seen    map[string]bool
}

// add finds the limits of an instance that migrate has made from a bundled plugin's: a rule that is
// named after that plugin or else the main limit, and whatever reads an entry of a cost header.
func (s *successors) add(in *gateway.Instance, report *Report) {
	cfg := in.Config
	wasBundled := func(rule *config.Limit) bool { return strings.HasPrefix(rule.Name+":", migrate.Bundled+":") }
	for i, limit := range cfg.Limits {
		route, service := s.placeOf(in)
		countsRequests := !slices.ContainsFunc(cfg.Rules(), wasBundled) // or the main limit was another plugin's
		var ruleName, entry string
		if i > 0 {
			rule := limit
			ruleName = rule.Name
			countsRequests = wasBundled(rule)
			if len(rule.When.Routes)+len(rule.When.Services) > 0 {
				route = s.named(gateway.Routes, rule.When.Routes)
				service = s.named(gateway.Services, rule.When.Services)
			}
		}
		if limit.OnReply != nil {
			entry = limit.OnReply.CostEntry
			countsRequests = false
		}
		if !countsRequests && entry == "" || len(limit.Identity.By) != 1 {
			continue
		}

		o := owner{origin: origin{route: route.ID, service: service.ID, entry: entry}}
		consumer, known := s.actual(gateway.Consumers, *in.Target.Consumer)
		if known && limit.Identity.By[0] == fields.ByConsumer {
			o.consumer = consumer.ID
		}
		// The instances of many consumers may share one count, and one of them is enough to fill it.
		alike := fmt.Sprint(o, in.Namespace(), ruleName, limit.Identity, sizes(limit.Windows), len(cfg.Main().Groups))
		if s.seen[alike] {
			continue
		}
		s.seen[alike] = true
		named := *cfg
		named.Scope = fields.Scope{DBLess: s.dbless}
		named.Namespace = in.Namespace()
		s.byOwner[o] = append(s.byOwner[o], &successor{
			instance:  in,
			limit:     limit,
			namespace: in.Namespace(),
			planner:   ratelimit.NewPlanner(&named),
			place:     gateway.NewPlace(route, service),
			summary:   report.limit(in.Namespace(), ruleName),
		})
	}
}

// placeOf returns the route and the service that an instance is attached to. Either may be none.
func (s *successors) placeOf(in *gateway.Instance) (route, service gateway.Entity) {
	route, _ = s.actual(gateway.Routes, in.Target.Route)
	if in.Config.Scope.ServiceID != "" {
		service, _ = s.actual(gateway.Services, in.Target.Service)
	}
	return route, service
}

func sizes(windows []limiter.Window) (all []string) {
	for _, w := range windows {
		all = append(all, w.Size.String()+w.Algorithm.String())
	}
	return all
}

// A destination is a counter that a key's count goes to.
type destination struct {
	*successor
	check limiter.Check
}

// destinations returns the counters that continue a key.
func (s *successors) destinations(k key) (found []destination) {
	for _, o := range []owner{{origin: k.origin, consumer: k.identifier}, {origin: k.origin}} {
		for _, to := range s.byOwner[o] {
			for _, r := range s.requests(to, k.identifier) {
				found = to.appendChecks(found, r, k)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

// appendChecks has the plugin plan a request, so that it names the counter and picks the client's
// window, with its group and tags.
func (to *successor) appendChecks(found []destination, r request, k key) []destination {
	plan, err := to.planner.Plan(r)
	if err != nil {
		return found
	}
	for i, check := range plan.Checks {
		at := slices.IndexFunc(check.Windows, func(w limiter.Window) bool {
			return w.Size == k.window && w.Algorithm.CanAdjust()
		})
		if plan.Charges[i].Limit == to.limit && at >= 0 {
			found = append(found, destination{to, limiter.Check{
				Key: check.Key, Windows: check.Windows[at : at+1], Zone: check.Zone, BillingDay: check.BillingDay,
			}})
		}
	}
	return found
}

// requests returns the requests that a bundled plugin would have counted under an identifier. It
// does not record what kind of thing that is, and falls back to the client's address.
func (s *successors) requests(to *successor, identifier string) (all []request) {
	id, r := to.limit.Identity, request{Target: gateway.Target{Place: to.place}}
	if _, err := netip.ParseAddr(identifier); err == nil {
		anonymous := request{Target: gateway.Target{Place: to.place}, ip: identifier}
		all = append(all, anonymous)
		if id.By[0] != fields.ByHeader { // a header may hold an address too
			return all
		}
	}

	switch id.By[0] {
	case fields.ByConsumer:
		consumer, known := s.ByID(gateway.Consumers, identifier)
		switch {
		case known:
			r.Consumer = &consumer
		case s.live || !gateway.IsID(identifier): // an authentication plugin gave a credential and no consumer
			r.Credential = s.credential(identifier)
		case s.idsSuffice && id.CounterKey == fields.ConsumerID:
			r.Consumer = &consumer
		default:
			return nil
		}
	case fields.ByCredential:
		if !s.live && gateway.IsID(identifier) {
			return nil
		}
		r.Credential = s.credential(identifier)
	case fields.ByService:
		service, _ := s.ByID(gateway.Services, identifier)
		r.Place = gateway.NewPlace(to.place.Route, service)
	case fields.ByHeader:
		r.headerName = id.HeaderName
		r.headerValue = identifier
	case fields.ByPath:
		r.path = identifier
	default:
		return nil
	}
	return append(all, r)
}

func (s *successors) credential(id string) *gateway.Entity {
	credential, _ := s.ByID(gateway.Credentials, id)
	return &credential
}

// A request is the facts that an identifier implies.
type request struct {
	gateway.Target
	ip, path, headerName, headerValue string
}

// Get implements [facts.Source].
func (r request) Get(f facts.Fact) string {
	switch f {
	case facts.IP:
		return r.ip
	case facts.Path:
		return r.path
	case facts.Header(r.headerName):
		return r.headerValue
	case facts.HeaderLines(r.headerName):
		return strings.ToLower(r.headerName) + ":" + r.headerValue + "\n"
	}
	return r.Target.Get(f)
}
