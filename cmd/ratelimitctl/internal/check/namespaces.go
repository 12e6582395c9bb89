package check

import (
	"fmt"
	"reflect"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A counterName is what the limits that share their counts have in common.
type counterName struct{ namespace, rule string }

// A counter is the main limit or a rule of an instance.
type counter struct {
	instance instance
	*config.Limit
}

func (c counter) isOneConsumers() bool { return c.instance.Plugin.Scope.Consumer != "" }

// warnOfNamespaceConflicts compares each limit of an instance with the first that shares its counts.
func (c *checker) warnOfNamespaceConflicts(in instance) {
	if in.Namespace == "" {
		return
	}
	for i, limit := range in.Limits {
		name := counterName{namespace: in.Namespace, rule: limit.Name}
		own := counter{instance: in, Limit: limit}
		first, shared := c.counters[name]
		if !shared || first.isOneConsumers() && !own.isOneConsumers() {
			c.counters[name] = own
		}
		if !shared {
			continue
		}
		switch conflict := conflictBetween(first, own); {
		case conflict == "":
		case i == 0:
			c.warnOfConflict(*in.Plugin, first.instance.Line, conflict)
		default:
			message := fmt.Sprintf("has the namespace and the name of the rule %s on line %d, %s",
				limit.Name, first.instance.Line, conflict)
			c.OnPath(finding.Warning, *in.Plugin, pathOf(i), message, "make the two agree, or give each its own name")
		}
	}
}

func (c *checker) warnOfConflict(p kongfile.Plugin, otherLine int, conflict string) {
	c.OnField(finding.Warning, p, "namespace",
		fmt.Sprintf("is also that of the instance on line %d, %s", otherLine, conflict),
		"make the two agree, or give each a namespace of its own")
}

const countsElsewhere = "which counts in another place, so the two share nothing"

// conflictBetween says why two limits with the same counts do not act as one, or returns "".
func conflictBetween(a, b counter) string {
	main := a.Name == ""
	policy, other := a.instance.Policy, b.instance.Policy
	switch {
	case a.instance.Name != b.instance.Name:
		return "which runs on the other side of authentication, so a request that meets both is counted twice"
	case a.OnReply.Currency() != b.OnReply.Currency():
		return "whose currency differs, so one counter would hold two units"
	case a.isOneConsumers() || b.isOneConsumers():
		return "" // a consumer's own limit is meant to differ
	case main && store(a.instance.Redis) != store(b.instance.Redis):
		return countsElsewhere
	case main && policy.SyncRate != other.SyncRate,
		main && policy.SyncRate > 0 && policy.MaxOvershoot != other.MaxOvershoot:
		return "whose sync_rate or max_overshoot differs, so only the looser bound holds"
	case !sameIdentity(a.Limit, b.Limit):
		return "whose identifier differs, so the two do not share a client's count"
	case a.Overage != b.Overage:
		return "whose overage differs"
	}
	if conflict := conflictInWindows(a.Windows, b.Windows); conflict != "" {
		return conflict
	}
	for _, group := range b.Groups {
		theirs := a.GroupOf([]string{fields.GroupPrefix + group.Group})
		if theirs == nil || theirs.Overage != group.Overage || conflictInWindows(theirs.Windows, group.Windows) != "" {
			return "which holds the group " + group.Group + " to another limit"
		}
	}
	return ""
}

// sameIdentity reports whether two limits give a client the same key.
func sameIdentity(a, b *config.Limit) bool {
	return reflect.DeepEqual(a.Identity, b.Identity) && a.CustomKey == b.CustomKey &&
		sourceOf(a.Expressions.CustomKey) == sourceOf(b.Expressions.CustomKey)
}

func sourceOf(e *expression.Expression) string {
	if e == nil {
		return ""
	}
	return e.Source()
}

func conflictInWindows(a, b []limiter.Window) string {
	conflict := "which has no window of the same size and type, so the two share nothing"
	for _, w := range a {
		if i := slices.IndexFunc(b, w.SameCounter); i >= 0 && b[i] != w {
			return fmt.Sprintf("which holds the same %.0f s counter to another limit", w.Size.Seconds())
		} else if i >= 0 {
			conflict = ""
		}
	}
	return conflict
}

// store names the place where an instance counts.
func store(redis *redisconn.Options) string {
	if redis == nil {
		return "local"
	}
	cluster := slices.Sorted(slices.Values(redis.ClusterAddrs))
	return fmt.Sprintln(redis.Addr, redis.SentinelMaster, cluster, redis.Database)
}
