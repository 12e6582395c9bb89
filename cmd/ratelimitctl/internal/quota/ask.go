package quota

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// ask puts the client's requests to the engine of each instance that Kong would run for them.
func (s *survey) ask(ctx context.Context, sessions []session) error {
	kong := s.Directory.Gateway
	if kong == nil {
		return nil
	}
	askers, queues := map[*gateway.Instance]*asker{}, ratelimit.NewQueues(math.MaxInt32)
	for _, session := range sessions {
		store := &peeker{session: session, decisions: map[string]limiter.Decision{}, counters: map[string]*counter{}}
		for _, in := range session.Instances {
			askers[in] = &asker{s, in, store, ratelimit.NewEngine(lenient(in.Config), ratelimit.Options{Store: func() limiter.Store { return store }, Queues: queues})}
		}
	}

	for _, target := range s.Client.targets(kong) {
		for _, in := range kong.Applying(target) {
			switch a := askers[in]; {
			case s.Namespace != "" && in.Namespace() != s.Namespace:
			case a == nil:
				s.findings.skip(in, "", "counts in each node's memory, which Redis does not show")
			case in.Require(fieldsThatCount) != nil:
				s.findings.skip(in, "", "cannot be read: "+in.Require(fieldsThatCount).Error())
			default:
				if err := a.askAbout(ctx, target.SeenBy(in.Name)); err != nil {
					return a.store.blame(err)
				}
			}
		}
	}
	return nil
}

// fieldsThatCount leaves out Redis, which has been reached, and the bypass secret, which the client is
// taken not to send.
func fieldsThatCount(field string) bool {
	return !strings.HasPrefix(field, "redis") && field != "bypass.header_value"
}

// lenient returns cfg without what would refuse or hold a request only because the operator has not
// said everything about it.
func lenient(cfg *config.Config) *config.Config {
	c := *cfg
	c.RejectMissing, c.Throttling, c.UsagePath, c.Limits = false, nil, "", nil
	for _, original := range cfg.Limits {
		limit := *original
		limit.Identity.VerifyHeader = false
		c.Limits = append(c.Limits, &limit)
	}
	return &c
}

// An asker puts requests to one instance.
type asker struct {
	*survey
	instance *gateway.Instance
	store    *peeker
	engine   *ratelimit.Engine
}

// askAbout sends one request for the main limit, and one that meets the conditions of each rule.
func (a *asker) askAbout(ctx context.Context, target gateway.Target) error {
	cfg := a.instance.Config
	for _, rule := range cfg.Limits {
		r := a.engine.Begin(a.Client.request(target, rule)).(*ratelimit.Request)
		_, err := r.Decide(ctx)
		if err = errors.Join(err, a.store.err); err == nil {
			a.record(r, rule)
		}
		if r.End(); err != nil {
			return err
		}
	}
	return nil
}

// record notes what the engine has made of one limit. The main limit is the rule without a name.
func (a *asker) record(r *ratelimit.Request, rule *config.Limit) {
	in, cfg := a.instance, a.instance.Config
	if r.Plan.Bypassed {
		a.findings.bypassed[r.Namespace] = true
		a.report.note("The client bypasses the limits of %s.", in.Label)
		return
	}
	for _, check := range r.Plan.Checks {
		if check.Key.Rule != rule.Name {
			continue
		}
		told := !holdsUnknown(check.Key) && a.identifies(r, &rule.Identity)
		a.findings.reach(in, rule, told)
		if holdsUnknown(check.Key) {
			continue
		}

		strict := identity.Resolver{Request: &r.Facts, Group: r.Plan.Charges[0].Group, RejectMissing: cfg.RejectMissing}
		if _, err := strict.Resolve(&rule.Identity, nil); err != nil && told && !cfg.DryRun && !rule.DryRun {
			if a.Client.known {
				a.report.Refused = true
				a.report.note("%s answers 403, because %v.", title(in, rule.Name), err)
			} else {
				a.findings.skip(in, rule.Name, "answers 403 unless the identity is the consumer's: name the consumer too")
			}
		}

		c := a.store.counters[fingerprint(&check)]
		if c == nil {
			c = &counter{Check: check, session: a.store.session, own: a.Client.owns(check.Key), decision: a.store.decisions[fingerprint(&check)]}
			c.Windows, c.DryRun = slices.Clone(check.Windows), true
			a.store.counters[fingerprint(&check)], a.counters = c, append(a.counters, c)
		}
		if c.DryRun = c.DryRun && (cfg.DryRun || rule.DryRun); !slices.Contains(c.instances, in) {
			c.instances = append(c.instances, in)
		}
		if c.told = c.told || told; rule.Name == "" {
			c.group = r.Plan.Charges[0].Group
			a.judgePlan(c)
		}
	}
}

// identifies reports whether the operator has given what id asks for. A consumer that is known to lack a
// group or a tag counts as given.
func (a *asker) identifies(r *ratelimit.Request, id *fields.Identity) bool {
	unverified := *id
	unverified.VerifyHeader = false
	resolver := identity.Resolver{Request: &r.Facts, Group: r.Plan.Charges[0].Group}
	_, err := resolver.Resolve(&unverified, nil)
	return err == nil && !slices.ContainsFunc(resolver.Fallbacks, func(f identity.Fallback) bool {
		return f.To != fields.ByConsumer || !a.Client.known
	})
}

// judgePlan notes a main limit that depends on tags which are not known.
func (a *asker) judgePlan(c *counter) {
	cfg := a.instance.Config
	if a.Client.known || a.instance.Name == config.PreauthName || c.group != "" {
		return
	}
	if len(cfg.Main().Groups) > 0 || cfg.Namespace != "" && cfg.Main().Identity.Uses(fields.ByTag, fields.ByConsumer) && c.Key.Kind != string(fields.ByIP) {
		a.findings.planUnknown[c.Key] = true
		a.findings.skip(a.instance, "", "depends on the consumer's tags, so this shows the limit that was last applied: name a consumer that "+a.Directory.Source+" has")
	}
}

// A peeker is a [limiter.Store] that charges nothing. It asks Redis once about each check.
type peeker struct {
	session
	decisions map[string]limiter.Decision // by fingerprint, as are
	counters  map[string]*counter
	err       error // the engine would take it for an outage
}

func fingerprint(c *limiter.Check) string {
	return fmt.Sprintf("%q %v %d %v", c.Key, c.Windows, c.Units(), c.Ban)
}

// Take implements [limiter.Store].
func (p *peeker) Take(ctx context.Context, checks []limiter.Check, d *limiter.Decision) error {
	return p.Peek(ctx, checks, d)
}

// Peek implements [limiter.Store].
func (p *peeker) Peek(ctx context.Context, checks []limiter.Check, d *limiter.Decision) error {
	*d = limiter.Decision{Source: limiter.Remote, Windows: d.Windows[:0]}
	for i := range checks {
		one, known := p.decisions[fingerprint(&checks[i])]
		if !known {
			if one, p.err = p.session.Peek(ctx, checks[i]); p.err != nil {
				return p.err
			}
			p.decisions[fingerprint(&checks[i])] = one
		}
		d.Now, d.RetryAfter = one.Now, max(d.RetryAfter, one.RetryAfter)
		for _, status := range one.Windows {
			status.Check = i
			d.Windows = append(d.Windows, status)
		}
	}
	d.Allowed = d.RetryAfter == 0
	return nil
}

// Adjust implements [limiter.Store].
func (*peeker) Adjust(limiter.Check, time.Time, int64) error { return nil }
