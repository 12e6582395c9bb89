package quota

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A planner finds the counters that the client's next requests would be charged to, on every route and
// under every limit.
type planner struct {
	*account
	planners map[*gateway.Instance]*ratelimit.Planner
	planned  map[plannedCheck]*counter

	// A limit may lack a fact on one route and have it on another. Only if it always does is it unchecked.
	lacking    []lack
	identified map[*config.Limit]bool
}

// A plannedCheck is the same for two checks that Redis would answer alike.
type plannedCheck struct {
	redis    *Connection
	key      limiter.Key
	settings string // its windows, cost and overage
}

type lack struct {
	limit     configured
	predicate string
}

// plan adds the counters that the config names, and says which limits it could not check.
func (a *account) plan() {
	p := planner{
		account:    a,
		planners:   map[*gateway.Instance]*ratelimit.Planner{},
		planned:    map[plannedCheck]*counter{},
		identified: map[*config.Limit]bool{},
	}
	type limitAndCredential struct {
		limit      *config.Limit
		credential *gateway.Entity
	}
	done := map[limitAndCredential]bool{}
	for _, target := range a.client.targets(a.kong) {
		for l := range limitsOf(a.kong.Applying(target), a.query) {
			pair := limitAndCredential{limit: l.Limit, credential: target.Credential}
			if !done[pair] {
				done[pair] = isAlikeEverywhere(l.Limit)
				p.planLimit(target, l)
			}
		}
	}
	for _, l := range p.lacking {
		if !p.identified[l.limit.Limit] {
			a.unchecked.about(l.limit, l.predicate)
		}
	}
}

// isAlikeEverywhere reports whether a limit gives the same plan on each route that its instance runs on.
func isAlikeEverywhere(l *config.Limit) bool {
	e := &l.Expressions
	hasExpressions := e.CustomKey != nil || e.Condition != nil || e.Cost != nil || len(e.Limit) > 0
	namesPlaces := len(l.When.Routes)+len(l.When.Services) > 0
	return !hasExpressions && !namesPlaces && !l.Identity.Uses(fields.ByRoute, fields.ByService)
}

func (p *planner) planLimit(target gateway.Target, l configured) {
	if err := unreadable(l.instance); err != nil {
		p.cannotReach(l, "cannot be read: "+err.Error())
		return
	}
	if p.planners[l.instance] == nil {
		p.planners[l.instance] = ratelimit.NewPlanner(l.instance.Config)
	}
	r := p.client.request(target, l)
	q := p.client.question(r, l)
	plan, refusal := p.planners[l.instance].PlanLimit(r, &q.limit)
	if plan.Bypassed {
		p.bypasses = true
		p.notes.add("The client bypasses the limits of %s.", scopeOf(l.instance))
		return
	}
	if refusal == nil && len(plan.Checks) == 0 {
		return // the limit is for other requests
	}

	unknown := unknownVariables(plan)
	fallback := unknown["custom_key"] != "" || q.flags != nil && !hasCustomKey(plan)
	switch {
	case unknown["custom_key"] != "":
		p.lack(l, "takes its key from "+howToGive(unknown["custom_key"])+", or --identity custom_key=KEY")
		if !q.mayFallBack {
			return
		}
	case fallback:
		p.lack(l, "counts by "+joinIdentifiers(l.Identity.By)+": give "+strings.Join(q.flags, " and "))
		if !q.mayFallBack {
			return
		}
	case refusal != nil:
		p.refuse(l, refusal)
	default:
		p.identified[l.Limit] = true
	}
	for i := range plan.Checks {
		c := p.counterFor(l, q.complete(plan.Checks[i]))
		if c == nil {
			continue
		}
		c.group = plan.Charges[i].Group
		c.fallback = c.fallback && fallback
		c.guessed = !p.kong.Live && restsOnAssumedID(c.Key, l, r.Target)
		p.noteUnknowns(c, r, unknown)
	}
}

func (p *planner) lack(l configured, predicate string) {
	p.lacking = append(p.lacking, lack{limit: l, predicate: predicate})
}

// refuse notes a request that a limit answers without counting it.
func (p *planner) refuse(l configured, refusal error) {
	if !l.isDryRun() {
		status, _ := identity.Answer(refusal)
		p.refused = true
		p.notes.about(l, fmt.Sprintf("answers %d, because %v", status, refusal))
	}
}

// counterFor returns the counter of a check, which other routes may share. It is nil if Redis lacks it.
func (p *planner) counterFor(l configured, check limiter.Check) *counter {
	own := p.client.owns(check.Key) || check.Key.Kind == identity.CustomKind && keyNamesSender(l)
	redis := p.countsIn[l.instance]
	if redis == nil {
		if own {
			p.unreached.about(l, inMemory)
		}
		p.unchecked.about(l, inMemory)
		return nil
	}

	settings := fmt.Sprint(check.Windows, check.Units(), check.Overage)
	name := plannedCheck{redis: redis, key: check.Key, settings: settings}
	c := p.planned[name]
	if c == nil {
		c = &counter{Check: check, redis: redis, limit: l, own: own, fallback: true}
		c.DryRun = true
		p.planned[name] = c
		p.counters = append(p.counters, c)
	}
	c.DryRun = c.DryRun && l.isDryRun()
	if !slices.Contains(c.instances, l.instance) {
		c.instances = append(c.instances, l.instance)
	}
	return c
}

// noteUnknowns notes what the counter's limit, its cost or its condition depends on that is not known.
func (p *planner) noteUnknowns(c *counter, r *request, unknown map[string]string) {
	l := c.limit
	if variable := unknown["condition"]; variable != "" {
		p.notes.about(l, "is taken to apply, but its condition reads "+howToGive(variable))
	}
	if variable := unknown["cost"]; variable != "" {
		p.unchecked.about(l, "takes its cost from "+howToGive(variable))
	}
	if variable := unknown["limit"]; variable != "" {
		c.goesByLastLimit = true
		p.unchecked.about(l, "takes its limit from "+howToGive(variable))
	}
	takesLimitTags := l.instance.Config.Namespace != "" && l.Identity.Uses(fields.ByTag, fields.ByConsumer)
	if !r.knowsConsumer && c.group == "" && !c.fallback && (len(l.Groups) > 0 || takesLimitTags) {
		c.goesByLastLimit = true
		p.unchecked.about(l, "depends on the consumer's tags, so this shows the limit that was last applied: "+
			"name a consumer that "+p.kong.Source+" has")
	}
}

// A question is a limit as it can be put to the plugin's planner, given what is known of the client.
type question struct {
	limit config.Limit

	// opaque has the parts of the identity that the client was named by, and whose facts are not known.
	// The planner counts by "global" in their place.
	opaque map[int]identity.Identity

	flags       []string // that would give the parts which are missing
	mayFallBack bool     // a real request may lack those parts too, and then be counted by what is known
}

func (s *subject) question(r *request, l configured) question {
	q := question{limit: *l.Limit, opaque: map[int]identity.Identity{}, mayFallBack: true}
	id := &q.limit.Identity
	id.VerifyHeader = id.VerifyHeader && r.knowsConsumer
	if key := s.partOfKind(identity.CustomKind); key != nil && l.Expressions.CustomKey != nil {
		q.limit.CustomKey = ""
		q.limit.Expressions.CustomKey = nil
		*id = fields.Identity{By: []fields.Identifier{fields.ByGlobal}}
		q.opaque[0] = key.spellings[0]
		return q
	}

	id.By = slices.Clone(id.By)
	for i, by := range id.By {
		n := s.needOf(r, id, by)
		switch part := s.partOfKind(n.kind); {
		case part != nil && part.opaque:
			id.By[i] = fields.ByGlobal
			id.VerifyHeader = false
			q.opaque[i] = part.spellings[0]
		case !n.met:
			q.flags = append(q.flags, n.flag)
			q.mayFallBack = q.mayFallBack && by != fields.ByIP && by != fields.ByRoute && by != fields.ByService
		}
	}
	return q
}

// complete puts the opaque parts into the key of a check that was planned for q.
func (q question) complete(check limiter.Check) limiter.Check {
	parts := split(check.Key)
	if len(q.opaque) == 0 || len(parts) != len(q.limit.Identity.By) {
		return check
	}
	for i, who := range q.opaque {
		parts[i] = who
	}
	whole := identity.Compound(parts...)
	check.Key.Kind = whole.Kind
	check.Key.Value = whole.Value
	return check
}

// unknownVariables returns, for each field of expressions, a variable that it needed and nobody gave.
func unknownVariables(plan *ratelimit.Plan) map[string]string {
	variables := map[string]string{}
	for _, failure := range plan.Failures {
		if unknown, ok := errors.AsType[*expression.Unknown](failure.Err); ok {
			variables[failure.Field] = unknown.Variable
		}
	}
	return variables
}

func hasCustomKey(plan *ratelimit.Plan) bool {
	return len(plan.Checks) > 0 && plan.Checks[0].Key.Kind == identity.CustomKind
}

// senderVariables begin the names of the variables that tell one sender from another.
var senderVariables = []string{
	"consumer.id", "consumer.username", "consumer.custom_id",
	"http.headers", "http.queries", "http.body", "net.src.ip", "access_token",
}

// keyNamesSender reports whether a limit's custom key is made from something that the client was named by.
func keyNamesSender(l configured) bool {
	if l.Expressions.CustomKey == nil {
		return false
	}
	return slices.ContainsFunc(l.Expressions.CustomKey.Variables(), func(variable string) bool {
		return slices.ContainsFunc(senderVariables, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
}

func joinIdentifiers(identifiers []fields.Identifier) string {
	names := make([]string, len(identifiers))
	for i, by := range identifiers {
		names[i] = string(by)
	}
	return strings.Join(names, " and ")
}
