package quota

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/activity"
	"rate-limiting-go/plugin/identity"
)

// Counters go by Kong's ids. A file that states none implies those of DB-less Kong, but the same file may be
// decK's for a Kong on Postgres, which makes ids up. So an implied id is trusted only on evidence.

const otherClients = "Name a client that is no consumer as IDENTIFIER=IDENTITY, such as tag=org:acme."

// checkNames says if the client may have counters under other ids than those that were tried.
func (a *account) checkNames(ctx context.Context) error {
	stored := slices.ContainsFunc(a.counters, func(c *counter) bool { return c.own && c.isStored() })
	if a.hasConfig && a.client.namesConsumer() && !a.client.listed {
		absence := a.kong.Source + " has no consumer " + a.client.consumer.Label()
		if !stored {
			hint := cmp.Or(hintAtAddress(a.client.consumer.Label()), otherClients)
			return &NotFoundError{Field: "client", Problem: absence + ", and Redis has no counter for it. " + hint}
		}
		a.notes.add("%s.", absence)
	}

	if !slices.ContainsFunc(a.counters, func(c *counter) bool { return c.guessed }) {
		return nil
	}
	a.trustIDs = a.kongIsDBLess(ctx)
	if !a.trustIDs {
		a.unchecked.add("%s", a.aboutGuessedIDs())
		a.unreached.add("%s", a.aboutGuessedIDs())
	}
	return nil
}

func (a *account) aboutGuessedIDs() string {
	return fmt.Sprintf("Counters go by ids, which %s does not state and Kong on Postgres makes up. Pass --admin.",
		a.kong.Source)
}

// restsOnAssumedID reports whether a key that was planned from a file is right only on DB-less Kong.
func restsOnAssumedID(key limiter.Key, l configured, t gateway.Target) bool {
	entities := map[string]*gateway.Entity{
		"consumer": t.Consumer, "credential": t.Credential, "route": &t.Route, "service": &t.Service,
	}
	return l.instance.AssumedNamespace || slices.ContainsFunc(split(key), func(who identity.Identity) bool {
		if who.Kind == identity.CustomKind && t.Consumer != nil && l.Expressions.CustomKey != nil {
			return t.Consumer.Assumed && slices.Contains(l.Expressions.CustomKey.Variables(), "consumer.id")
		}
		e := entities[who.Kind]
		return e != nil && (e.Assumed || e.ID != who.Value)
	})
}

// kongIsDBLess asks the running nodes. If they do not say, it looks for an implied id under which the plugin
// has counted: among the client's counters, and then in one page of the others.
func (a *account) kongIsDBLess(ctx context.Context) bool {
	derived, stored := a.idsOfNodes(ctx)
	if derived != stored {
		return derived
	}
	if slices.ContainsFunc(a.counters, func(c *counter) bool { return c.guessed && isThePlugins(&c.stored) }) {
		return true
	}
	for _, c := range a.connections {
		sample, _, _ := c.store.ScanPage(ctx, redisstore.ScanOptions{}, "", DefaultPageSize) // no page is no evidence
		for i := range sample {
			if isThePlugins(&sample[i]) && a.holdsImpliedID(ctx, sample[i].Key) {
				return true
			}
		}
	}
	return false
}

// isThePlugins reports whether the plugin has written a key. One that holds nothing but a grant or a ban may
// come of a guess.
func isThePlugins(u *limiter.Usage) bool {
	hasGrant := slices.ContainsFunc(u.Windows, func(w limiter.WindowUsage) bool { return w.Granted > 0 })
	wasReset := len(u.Windows) > 0 && !hasGrant && len(u.Grants) == 0
	return hasCounted(u) || wasReset
}

// idsOfNodes reports whether any running node has each kind of ids.
func (a *account) idsOfNodes(ctx context.Context) (derived, stored bool) {
	overview, err := a.overview(ctx)
	if err != nil {
		return false, false
	}
	for _, node := range overview.Nodes() {
		derived = derived || isRunning(node) && node.IDs == activity.DerivedIDs
		stored = stored || isRunning(node) && node.IDs == activity.StoredIDs
	}
	return derived, stored
}

// holdsImpliedID reports whether a key is the gateway's, with a namespace or a consumer that the file only implies.
func (a *account) holdsImpliedID(ctx context.Context, key limiter.Key) bool {
	instances := a.kong.CountingIn(key.Namespace)
	if len(instances) == 0 {
		return false
	}
	return instances[0].AssumedNamespace || slices.ContainsFunc(split(key), func(who identity.Identity) bool {
		consumer, _, _ := a.kong.Find(ctx, gateway.Consumers, who.Value) // a file's directory does not fail
		return who.Kind == "consumer" && consumer.Assumed
	})
}
