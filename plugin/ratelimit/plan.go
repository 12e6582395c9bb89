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
	Failures  []Failure

	call llmCall

	// These are kept for their memory.
	identities []identity.Identity
	windows    []limiter.Window // those that differ from the config's
	groupTags  []string         // those of the consumer's tags that put it in a group which the config names
	terms      terms
}

// A Charge says where one of a plan's checks comes from.
type Charge struct {
	Limit    *config.Limit
	Identity identity.Identity
	Group    string          // the consumer's entry in the limit's group_limits, if any
	Reply    *config.OnReply // nil if the reply changes nothing; otherwise the check charges the reserve

	usual int64 // with Reply: what the check would cost without it
}

// reset empties p and keeps its memory.
func (p *Plan) reset(namespace string) {
	p.Namespace = namespace
	p.Bypassed = false
	p.Usage = false
	p.Checks = p.Checks[:0]
	p.Charges = p.Charges[:0]
	p.Fallbacks = p.Fallbacks[:0]
	p.BadTags = p.BadTags[:0]
	p.Failures = p.Failures[:0]
	p.call = llmCall{}
	p.windows = p.windows[:0]
	p.groupTags = p.groupTags[:0]
	p.terms = terms{limits: p.terms.limits[:0]}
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

// PlanLimit plans one limit for a client, whatever methods, path_prefix and headers the limit asks for.
// The plan has no checks if the client bypasses the limit, or does not meet its other conditions.
// The error is as for [Planner.Plan].
func (p *Planner) PlanLimit(source facts.Source, limit *config.Limit) (*Plan, error) {
	var req identity.Request
	req.Reset(source, p.names)
	plan := &Plan{}
	planning := p.begin(plan, &req)
	var refusal error
	if !plan.Bypassed && planning.inScope(&limit.When) && planning.meetsCondition(limit) {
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
	if len(p.cfg.GroupTags) > 0 {
		for _, tag := range req.Consumer().Tags {
			if p.cfg.GroupTags[tag] {
				plan.groupTags = append(plan.groupTags, tag)
			}
		}
	}
	plan.Bypassed = p.cfg.Bypass.GroupTags.HasAny(plan.groupTags) || bypassed(&p.cfg.Bypass, req)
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
	if !p.matches(&limit.When) || !p.meetsCondition(limit) {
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
	if !p.concernsCaller(limit) || !p.meetsCondition(limit) {
		return nil
	}
	if limit == p.cfg.Main() {
		return p.add(limit, p.cfg.RejectMissing)
	}
	// If this request lacks what identifies it under a rule, the others may still have it.
	if key := limit.Expressions.CustomKey; key != nil && !key.OnlyReadsCaller() {
		if _, err := key.Key(p.req); err != nil {
			return nil
		}
	}
	byRequest := limit.Identity.Uses(fields.ByPath, fields.ByQuery, fields.ByCapture, fields.ByBody)
	_ = p.add(limit, p.cfg.RejectMissing || byRequest)
	return nil
}

// add adds a limit's check once for each of the request's identities.
func (p planning) add(limit *config.Limit, rejectMissing bool) error {
	identities, err := p.identify(limit, rejectMissing)
	if err != nil {
		return err
	}
	charge := Charge{Limit: limit}
	check := limiter.Check{
		Key:      limiter.Key{Namespace: p.Namespace, Rule: limit.Name},
		Cost:     p.evaluateCost(limit),
		Overage:  limit.Overage,
		Penalty:  p.cfg.Penalty,
		DryRun:   limit.DryRun,
		Ban:      limit.Ban,
		NotifyAt: limit.NotifyAt,
	}
	check.Free = check.Cost == 0
	if group := limit.GroupOf(p.groupTags); group != nil {
		charge.Group = group.Group
		check.Windows = group.Windows
		check.Overage = group.Overage
	} else {
		check.Windows = p.evaluateLimits(limit)
	}
	p.applyLimitTags(&check)
	p.describeClient(&check, limit, identities[0])

	err = p.reserve(&check, &charge)
	if err != nil {
		return err
	}
	for _, who := range identities {
		check.Key.Kind = who.Kind
		check.Key.Value = who.Value
		charge.Identity = who
		p.Checks = append(p.Checks, check)
		p.Charges = append(p.Charges, charge)
	}
	return nil
}

// identify returns the request's identities under a limit. They are valid until the next call.
func (p planning) identify(limit *config.Limit, rejectMissing bool) ([]identity.Identity, error) {
	who, custom := p.evaluateKey(limit)
	if !custom && limit.CustomKey != "" {
		who = identity.OfCustomKey(limit.CustomKey, false)
		custom = true
	}
	if custom {
		p.identities = append(p.identities[:0], who)
		return p.identities, p.req.Verify(&limit.Identity)
	}

	resolver := identity.Resolver{Request: p.req, RejectMissing: rejectMissing, Fallbacks: p.Fallbacks}
	if group := cmp.Or(limit.GroupOf(p.groupTags), p.cfg.Main().GroupOf(p.groupTags)); group != nil {
		resolver.Group = group.Group
	}
	var err error
	p.identities, err = resolver.Resolve(&limit.Identity, p.identities[:0])
	p.Fallbacks = resolver.Fallbacks
	return p.identities, err
}
