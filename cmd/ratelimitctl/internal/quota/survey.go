package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/identity"
)

var errProxied = errors.New("it is behind a proxy")

// A survey is all the counters that bear on one client. The engine names those that the client's next
// request would be charged to, and a search of Redis finds the others that it has.
type survey struct {
	Query
	report   *Report
	counters []*counter
	findings findings
}

// A counter is a key, with the limit that applies to it now.
type counter struct {
	limiter.Check // without windows if no limit applies any more
	session       session
	instances     []*gateway.Instance
	group         string
	own           bool
	told          bool // the limit goes by this identity, which is no fallback for one that was not given

	decision limiter.Decision // on the next request
	stored   []limiter.Status // by the limits that were last applied
	stale    []limiter.Status // those of stored that Check lacks
}

func (c *counter) inUse() bool {
	return len(c.stored) > 0 || slices.ContainsFunc(c.decision.Windows, func(s limiter.Status) bool { return s.Wait > 0 })
}

// survey calls use while the servers are connected.
func (q Query) survey(ctx context.Context, use func(*survey) error) error {
	return q.connect(ctx, func(sessions []session) error {
		s := &survey{Query: q, findings: newFindings(), report: &Report{Client: q.Client.String(), Limits: []Limit{}, Unchecked: []string{}, Notes: []string{}}}
		if err := s.ask(ctx, sessions); err != nil {
			return err
		}
		for _, session := range sessions {
			if err := s.addStored(ctx, session); err != nil {
				return session.blame(err)
			}
		}
		for _, c := range s.counters {
			if err := s.read(ctx, c); err != nil {
				return c.session.blame(err)
			}
		}
		slices.SortStableFunc(s.counters, func(a, b *counter) int { return compareKeys(a.Key, b.Key) })
		return use(s)
	})
}

func compareKeys(a, b limiter.Key) int {
	return slices.Compare([]string{a.Namespace, a.Rule, a.Kind, a.Value}, []string{b.Namespace, b.Rule, b.Kind, b.Value})
}

// addStored adds the client's counters on one server that the engine has not named.
func (s *survey) addStored(ctx context.Context, session session) error {
	keys, err := s.candidates(ctx, session)
	if err != nil {
		return err
	}
	asked := slices.DeleteFunc(slices.Clone(s.counters), func(c *counter) bool { return c.session.Backend != session.Backend })
	for _, c := range asked {
		delete(keys, c.Key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(keys), compareKeys) {
		rest, ok := s.Client.within(key)
		if !ok || s.Namespace != "" && key.Namespace != s.Namespace {
			continue
		}
		if slices.ContainsFunc(rest, func(who identity.Identity) bool { return !isPlace(who) }) {
			s.findings.partly(key.Kind)
			continue
		}
		c := &counter{Check: limiter.Check{Key: key}, session: session, instances: s.Directory.countingIn(key.Namespace), own: true}
		// A counter for a route that the config does not list is under the same limit as the others.
		if i := slices.IndexFunc(asked, func(other *counter) bool { return sameLimit(other.Key, key) }); i >= 0 {
			c.Check, c.instances, c.group = asked[i].Check, asked[i].instances, asked[i].group
			c.Key = key
		}
		s.counters = append(s.counters, c)
	}
	return nil
}

func sameLimit(a, b limiter.Key) bool {
	a.Value = b.Value
	return a == b
}

// read asks Redis about a counter. Where the engine could not tell its limit, the one that was last
// applied stands in.
func (s *survey) read(ctx context.Context, c *counter) error {
	stored, err := c.session.Inspect(ctx, c.Key)
	if c.stored = stored.Windows; err != nil {
		return err
	}
	switch ruledOut := s.findings.bypassed[c.Key.Namespace] || s.Client.known; {
	case len(c.instances) == 0:
		if c.decision = stored; s.Directory.Gateway != nil && len(c.stored) > 0 {
			s.report.note("No instance in %s has the namespace %s, so its counters show the limits that were last applied.", s.Directory.Source, c.Key.Namespace)
		}
		for _, status := range c.stored {
			c.Windows = append(c.Windows, lastApplied(status))
		}
		return nil
	case c.Windows == nil && !ruledOut:
		s.completeFromConfig(c)
	case s.findings.planUnknown[c.Key]:
		c.Windows = slices.Clone(c.Windows)
		for i, w := range c.Windows {
			if j := slices.IndexFunc(c.stored, func(s limiter.Status) bool { return w.SameCounter(s.Window) }); j >= 0 {
				c.Windows[i] = lastApplied(c.stored[j])
			}
		}
		for _, status := range c.stored {
			if !slices.ContainsFunc(c.Windows, status.SameCounter) && !s.Directory.dropped(c.Key, status.Window) {
				c.Windows = append(c.Windows, lastApplied(status))
			}
		}
	case c.decision.Windows != nil: // the engine has asked already
		c.markStale()
		return nil
	}
	if c.markStale(); len(c.Windows) > 0 {
		c.decision, err = c.session.Peek(ctx, c.Check)
	}
	return err
}

// completeFromConfig gives a counter the stored windows that its limit still has, and that limit's terms.
func (s *survey) completeFromConfig(c *counter) {
	for _, status := range c.stored {
		if !s.Directory.dropped(c.Key, status.Window) {
			c.Windows = append(c.Windows, lastApplied(status))
		}
	}
	for _, in := range c.instances {
		if limit, dryRun := in.Limit(c.Key.Rule); limit != nil {
			c.Cost, c.Ban, c.DryRun = limit.Cost, limit.Ban, dryRun
		}
	}
}

func (c *counter) markStale() {
	c.stale = slices.DeleteFunc(slices.Clone(c.stored), func(s limiter.Status) bool { return slices.ContainsFunc(c.Windows, s.SameCounter) })
}

// lastApplied returns a stored window as it was before any grant.
func lastApplied(s limiter.Status) limiter.Window {
	s.Limit -= s.Granted
	return s.Window
}

// candidates returns the keys that may be the client's. A search finds them, but a proxy allows none.
// There the query and the config must spell them out.
func (s *survey) candidates(ctx context.Context, session session) (map[limiter.Key]bool, error) {
	keys, err := map[limiter.Key]bool{}, errProxied
	if !session.Proxied {
		if err = s.search(ctx, session, keys); err == nil {
			return keys, nil
		}
	}

	limits := s.Directory.limits()
	if s.Namespace != "" {
		for _, rule := range append([]string{""}, s.Rules...) {
			limits = append(limits, limiter.Key{Namespace: s.Namespace, Rule: rule})
		}
	}
	if len(limits) == 0 || !session.Proxied && s.Namespace == "" {
		return nil, fmt.Errorf("cannot search for counters, so pass --namespace and any --rule: %w", err)
	}
	s.report.note("Redis was not searched (%v). This shows only the limits that the config, --namespace and --rule name.", err)
	for _, key := range limits {
		for _, who := range s.Client.spellings() {
			key.Kind, key.Value = who.Kind, who.Value
			keys[key] = true
		}
	}
	return keys, nil
}

// search goes by one part, since every key of the client's holds each.
func (s *survey) search(ctx context.Context, session session, keys map[limiter.Key]bool) error {
	rarest := s.Client.parts[max(0, slices.IndexFunc(s.Client.parts, func(p part) bool { return !isPlace(p.aliases[0]) }))]
	for _, alias := range rarest.aliases {
		found, err := session.Search(ctx, alias.Value)
		if err != nil {
			return err
		}
		for _, key := range found {
			keys[key] = true
		}
	}
	return nil
}
