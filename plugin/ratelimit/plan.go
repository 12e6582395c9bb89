package ratelimit

import (
	"cmp"
	"slices"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Plan says which counters a request is charged to, and how much.
type Plan struct {
	Namespace string
	Bypassed  bool
	Usage     bool // the request is for usage_path: Checks are to be reported, not charged

	// Checks has each limit that applies, in the config's order, once for each of the request's identities.
	Checks  []limiter.Check
	Charges []Charge // one for each check

	Fallbacks []identity.Fallback
	BadTags   []BadTag

	// These are kept for their memory.
	identities []identity.Identity
	windows    []limiter.Window // those that differ from the config's
	terms      terms
}

// A Charge says where one of a plan's checks comes from.
type Charge struct {
	Limit    *config.Limit
	Identity identity.Identity
	Group    string          // the consumer's entry in the limit's group_limits, if any
	Reply    *config.OnReply // nil if the reply changes nothing; otherwise the check charges the reserve
}

// reset empties p and keeps its memory.
func (p *Plan) reset(namespace string) {
	*p = Plan{
		Namespace:  namespace,
		Checks:     p.Checks[:0],
		Charges:    p.Charges[:0],
		Fallbacks:  p.Fallbacks[:0],
		BadTags:    p.BadTags[:0],
		identities: p.identities[:0],
		windows:    p.windows[:0],
		terms:      terms{limits: p.terms.limits[:0]},
	}
}

// LacksConsumer reports whether a limit by consumer had to go by the client's address, which happens
// when a route has no authentication.
func (p *Plan) LacksConsumer() bool {
	return slices.ContainsFunc(p.Fallbacks, func(f identity.Fallback) bool {
		needsConsumer := f.From == fields.ByConsumer || f.From == fields.ByConsumerGroup || f.From == fields.ByTag
		return needsConsumer && f.To == fields.ByIP
	})
}

// A Planner makes the plans of one config. It needs no store, and is safe for concurrent use.
type Planner struct {
	cfg   *config.Config
	names *identity.Names
}

// NewPlanner returns the planner for cfg.
func NewPlanner(cfg *config.Config) *Planner {
	return &Planner{cfg: cfg, names: identity.NewNames(cfg.Scope, cfg.Namespace)}
}

// Plan plans a request. The error is the source's, or an [*identity.Refusal]: a reason to refuse the
// request outright. The plan then holds the limits before the one that gave the reason.
func (p *Planner) Plan(source facts.Source) (*Plan, error) {
	var req identity.Request
	req.Reset(source, p.names)
	plan := &Plan{}
	refusal := p.fill(plan, &req)
	return plan, cmp.Or(source.Err(), refusal)
}

// PlanLimit plans one limit for a client, as if its request had the method, the path and the headers
// that the limit asks for. The plan has no checks if the client bypasses the limit, or if the limit is
// for other routes, services or groups. The error is as for [Planner.Plan].
func (p *Planner) PlanLimit(source facts.Source, limit *config.Limit) (*Plan, error) {
	var req identity.Request
	req.Reset(source, p.names)
	plan := &Plan{}
	planning := p.begin(plan, &req)
	var refusal error
	if !plan.Bypassed && inScope(&limit.When, &req) {
		refusal = planning.add(limit, p.cfg.RejectMissing)
	}
	return plan, cmp.Or(source.Err(), refusal)
}

// fill overwrites plan with that of a request. An error is an [*identity.Refusal].
func (p *Planner) fill(plan *Plan, req *identity.Request) error {
	planning := p.begin(plan, req)
	plan.Usage = p.cfg.UsagePath != "" && req.Path() == p.cfg.UsagePath
	if plan.Bypassed {
		return nil
	}
	for _, limit := range p.cfg.Limits {
		err := planning.addIfItApplies(limit)
		if err != nil {
			return err
		}
	}
	return nil
}

// begin overwrites plan with what is the same for all limits.
func (p *Planner) begin(plan *Plan, req *identity.Request) planning {
	plan.reset(req.Namespace())
	plan.Bypassed = bypassed(&p.cfg.Bypass, req)
	if !plan.Bypassed && readsTerms(p.cfg) {
		plan.readTerms(req.Consumer().Tags)
	}
	return planning{Plan: plan, cfg: p.cfg, req: req}
}

// A planning adds the limits of one request to its plan.
type planning struct {
	*Plan
	cfg *config.Config
	req *identity.Request
}

func (p planning) addIfItApplies(limit *config.Limit) error {
	if p.Usage {
		return p.addToReport(limit)
	}
	if !matches(&limit.When, p.req) {
		return nil
	}
	refusal := p.add(limit, p.cfg.RejectMissing)
	if limit.DryRun { // the rule is left out, since it must not refuse the request
		return nil
	}
	return refusal
}

// addToReport adds a limit if a request for usage_path can name the counter that the caller's other
// requests are charged to.
func (p planning) addToReport(limit *config.Limit) error {
	if !concernsCaller(limit, p.req) {
		return nil
	}
	if limit == p.cfg.Main() {
		return p.add(limit, p.cfg.RejectMissing)
	}
	// If this request lacks a parameter, the others may still have it. The rule is then left out.
	needsParameter := limit.Identity.Uses(fields.ByPath, fields.ByQuery, fields.ByCapture, fields.ByBody)
	_ = p.add(limit, p.cfg.RejectMissing || needsParameter)
	return nil
}

// add adds a limit's check once for each of the request's identities.
func (p planning) add(limit *config.Limit, rejectMissing bool) error {
	charge := Charge{Limit: limit}
	check := limiter.Check{
		Key:      limiter.Key{Namespace: p.Namespace, Rule: limit.Name},
		Windows:  limit.Windows,
		Cost:     limit.Cost,
		Penalty:  p.cfg.Penalty,
		DryRun:   limit.DryRun,
		Ban:      limit.Ban,
		NotifyAt: limit.NotifyAt,
		Zone:     p.cfg.Zone,
	}
	if group := p.groupOf(limit); group != nil {
		charge.Group = group.Group
		check.Windows = group.Windows
	}
	p.applyTerms(&check, limit)

	identities, err := p.identify(limit, rejectMissing)
	if err != nil {
		return err
	}
	charge.Reply = reserve(&check, limit, p.req)
	for _, who := range identities {
		check.Key.Kind = who.Kind
		check.Key.Value = who.Value
		charge.Identity = who
		p.Checks = append(p.Checks, check)
		p.Charges = append(p.Charges, charge)
	}
	return nil
}

func (p planning) groupOf(limit *config.Limit) *config.GroupLimit {
	if len(limit.Groups) == 0 {
		return nil
	}
	return limit.GroupOf(p.req.Consumer().Tags)
}

// identify returns the request's identities under a limit. They are valid until the next call.
func (p planning) identify(limit *config.Limit, rejectMissing bool) ([]identity.Identity, error) {
	resolver := identity.Resolver{Request: p.req, RejectMissing: rejectMissing, Fallbacks: p.Fallbacks}
	if limit.Identity.Uses(fields.ByConsumerGroup) {
		if group := cmp.Or(p.groupOf(limit), p.groupOf(p.cfg.Main())); group != nil {
			resolver.Group = group.Group
		}
	}
	var err error
	p.identities, err = resolver.Resolve(&limit.Identity, p.identities[:0])
	p.Fallbacks = resolver.Fallbacks
	return p.identities, err
}
