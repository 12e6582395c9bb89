package check

import (
	"fmt"
	"reflect"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// A counter is the main limit or a rule of an instance. Those with one namespace and rule name share
// their counts.
type counter struct {
	instance limit
	*config.Limit
}

// warnOfNamespaceConflicts compares each limit of an instance with the first that shares its counts.
func (c *checker) warnOfNamespaceConflicts(l limit) {
	if l.Namespace == "" {
		return
	}
	for i, own := range l.Limits {
		key := [2]string{l.Namespace, ""}
		if i > 0 {
			key[1] = own.Name
		}
		first, shared := c.counters[key]
		if !shared || first.instance.Plugin.Scope.Consumer != "" && l.Plugin.Scope.Consumer == "" {
			c.counters[key] = counter{l, own}
		}
		if !shared {
			continue
		}
		switch conflict := conflictBetween(first, counter{l, own}, i == 0); {
		case conflict == "":
		case i == 0:
			c.warnOfConflict(*l.Plugin, first.instance.Line, conflict)
		default:
			at := schema.Path{}.Field("rules").Entry(i - 1)
			c.Add(finding.Warning, c.file.LineOf(*l.Plugin, at), at.String(),
				fmt.Sprintf("has the namespace and the name of the rule %s on line %d, %s", key[1], first.instance.Line, conflict),
				"make the two agree, or give each its own name")
		}
	}
}

func (c *checker) warnOfConflict(p kongfile.Plugin, otherLine int, conflict string) {
	c.OnField(finding.Warning, p, "namespace", fmt.Sprintf("is also that of the instance on line %d, %s", otherLine, conflict),
		"make the two agree, or give each a namespace of its own")
}

const countsElsewhere = "which counts in another place, so the two share nothing"

// conflictBetween says why two limits with the same counts do not act as one, or returns "".
func conflictBetween(a, b counter, main bool) string {
	policy, other := a.instance.Policy, b.instance.Policy
	switch {
	case a.instance.Name != b.instance.Name:
		return "which runs on the other side of authentication, so a request that meets both is counted twice"
	case a.instance.Plugin.Scope.Consumer != "" || b.instance.Plugin.Scope.Consumer != "":
		return "" // a consumer's own limit is meant to differ
	case main && store(a.instance.Redis) != store(b.instance.Redis):
		return countsElsewhere
	case main && (policy.SyncRate != other.SyncRate || policy.SyncRate > 0 && policy.MaxOvershoot != other.MaxOvershoot):
		return "whose sync_rate or max_overshoot differs, so only the looser bound holds"
	case !sameIdentity(a.Limit, b.Limit):
		return "whose identifier differs, so the two do not share a client's count"
	}
	if conflict := conflictInWindows(a.Windows, b.Windows); conflict != "" || !main {
		return conflict
	}
	for _, g := range b.instance.Main().Groups {
		i := slices.IndexFunc(a.instance.Main().Groups, func(other config.GroupLimit) bool { return other.Group == g.Group })
		if i < 0 || conflictInWindows(a.instance.Main().Groups[i].Windows, g.Windows) != "" {
			return "which holds the group " + g.Group + " to another limit"
		}
	}
	return ""
}

func sameIdentity(a, b *config.Limit) bool { return reflect.DeepEqual(a.Identity, b.Identity) }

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
	return fmt.Sprintln(redis.Addr, redis.SentinelMaster, slices.Sorted(slices.Values(redis.ClusterAddrs)), redis.Database)
}
