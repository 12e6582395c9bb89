package ratelimit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// describeClient tells a check whose counter it is, and when that client's periods turn.
func (p planning) describeClient(check *limiter.Check, limit *config.Limit, who identity.Identity) {
	if len(limit.NotifyAt) > 0 {
		check.Member = identity.OfConsumer(p.req.Consumer(), fields.ConsumerID).Value
	}
	ofOneConsumer := isOfOneConsumer(who) && (p.cfg.HasCalendar || limit.Identity.Uses(fields.ByConsumer))
	if ofOneConsumer {
		consumer := p.req.Consumer()
		check.Name = cmp.Or(consumer.Username, consumer.CustomID)
	}

	check.Zone = p.cfg.Zone
	if !p.cfg.HasCalendar || isOfEverybody(who, limit) {
		return
	}
	// The most particular terms win, but one member's tag does not move a period that a group's entry sets for
	// a shared counter.
	own := p.terms.calendarTerms
	ofGroup := termsOf(limit.GroupOf(p.groupTags)).or(termsOf(p.cfg.Main().GroupOf(p.groupTags)))
	terms := ofGroup.or(own)
	if ofOneConsumer {
		terms = own.or(ofGroup)
	}
	check.Zone = cmp.Or(terms.zone, p.cfg.Zone)
	check.BillingDay = terms.billingDay
}

// calendarTerms say when periods turn. Each is zero if it is not said.
type calendarTerms struct {
	zone       *time.Location
	billingDay int
}

func termsOf(group *config.GroupLimit) calendarTerms {
	if group == nil {
		return calendarTerms{}
	}
	return calendarTerms{zone: group.Zone, billingDay: group.BillingDay}
}

// or takes from other what t does not say.
func (t calendarTerms) or(other calendarTerms) calendarTerms {
	return calendarTerms{zone: cmp.Or(t.zone, other.zone), billingDay: cmp.Or(t.billingDay, other.billingDay)}
}

// isOfOneConsumer reports whether no other consumer can have an identity.
func isOfOneConsumer(who identity.Identity) bool {
	for kind := range strings.SplitSeq(who.Kind, ",") {
		if kind == "consumer" || kind == "username" || kind == "custom_id" || kind == "credential" {
			return true
		}
	}
	return false
}

// isOfEverybody reports whether all consumers share an identity. One consumer's terms must not change when
// its counters reset.
func isOfEverybody(who identity.Identity, limit *config.Limit) bool {
	if who.Kind == identity.CustomKind {
		return limit.CustomKey != "" && who == identity.OfCustomKey(limit.CustomKey, false)
	}
	return !slices.ContainsFunc(limit.Identity.By, func(by fields.Identifier) bool {
		return by != fields.ByGlobal && by != fields.ByService && by != fields.ByRoute && by != fields.ByPath
	})
}
