package quota

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A configured is one limit of one instance. The zero value stands for a limit that is not known.
type configured struct {
	instance *gateway.Instance
	*config.Limit
}

func (l configured) known() bool { return l.Limit != nil }

func (l configured) isDryRun() bool { return l.known() && (l.DryRun || l.instance.Config.DryRun) }

// title names the limit at the start of a sentence.
func (l configured) title() string {
	if l.Name == "" {
		return "The main limit (" + scopeOf(l.instance) + ")"
	}
	return "The rule " + l.Name + " (" + scopeOf(l.instance) + ")"
}

func scopeOf(in *gateway.Instance) string {
	if in.Name == config.PreauthName {
		return in.Label + ", before authentication"
	}
	return in.Label
}

// limitsOf yields those limits of some instances that a query covers.
func limitsOf(instances []*gateway.Instance, q *Query) iter.Seq[configured] {
	return func(yield func(configured) bool) {
		for _, in := range instances {
			for _, limit := range in.Config.Limits {
				if q.covers(in.Namespace(), limit.Name) && !yield(configured{instance: in, Limit: limit}) {
					return
				}
			}
		}
	}
}

// limitOf returns the limit that a stored key counts for. If several instances share it, one that
// enforces it goes first.
func (v *view) limitOf(key limiter.Key) configured {
	var found configured
	for _, in := range v.kong.CountingIn(key.Namespace) {
		if limit := in.Config.Limit(key.Rule); limit != nil {
			found = configured{instance: in, Limit: limit}
		}
		if found.known() && !found.isDryRun() {
			break
		}
	}
	return found
}

// dropped reports whether the config has the key's namespace, but no longer counts in w there.
func (v *view) dropped(key limiter.Key, w limiter.Window) bool {
	instances := v.kong.CountingIn(key.Namespace)
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(in *gateway.Instance) bool {
		limit := in.Config.Limit(key.Rule)
		return unreadable(in) != nil || limit != nil && slices.ContainsFunc(limit.AllWindows(), w.SameCounter)
	})
}

// unreadable says which of an instance's settings is not known, if that matters. Redis has been reached
// already, and the client is taken not to send the bypass secret.
func unreadable(in *gateway.Instance) error {
	if len(in.Unknown) == 0 {
		return nil
	}
	return in.Require(func(field string) bool {
		return !strings.HasPrefix(field, "redis") && field != "bypass.header_value"
	})
}

const inMemory = "counts in each node's memory, which Redis does not show"

// requireLimit fails if the config has no limit that the query covers, as after a slip of the finger.
func (v *view) requireLimit(q *Query) error {
	if !v.hasConfig {
		return nil
	}
	for range limitsOf(v.kong.Instances, q) {
		return nil
	}
	switch {
	case len(v.kong.Instances) == 0:
		return &NotFoundError{Field: "namespace", Problem: v.kong.Source + " has no instance of " + config.Name}
	case q.Namespace != "" && len(v.kong.CountingIn(q.Namespace)) == 0:
		return &NotFoundError{Field: "namespace", Problem: v.kong.Source + " has no namespace " + q.Namespace}
	}
	return &NotFoundError{Field: "rule", Problem: v.kong.Source + " has no rule " + strings.Join(q.Rules, " or ")}
}

// A remarks gathers sentences about limits. Limits with the same thing to say share one.
type remarks struct {
	texts  []string
	limits map[string][]*config.Limit // by text
	titles map[string]string
}

// about adds a sentence whose subject is a limit.
func (r *remarks) about(l configured, predicate string) {
	if r.limits == nil {
		r.limits = map[string][]*config.Limit{}
		r.titles = map[string]string{}
	}
	if len(r.limits[predicate]) == 0 {
		r.texts = append(r.texts, predicate)
		r.titles[predicate] = l.title()
	}
	if !slices.Contains(r.limits[predicate], l.Limit) {
		r.limits[predicate] = append(r.limits[predicate], l.Limit)
	}
}

// add adds a whole sentence.
func (r *remarks) add(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.texts, text) {
		r.texts = append(r.texts, text)
	}
}

// sentences never returns nil, so that JSON has a list.
func (r *remarks) sentences() []string {
	sentences := []string{}
	for _, text := range r.texts {
		count := len(r.limits[text])
		if count > 0 {
			text = r.titles[text] + " " + text + "."
		}
		if count > 1 {
			text += fmt.Sprintf(" The same goes for %d more.", count-1)
		}
		sentences = append(sentences, text)
	}
	return sentences
}
