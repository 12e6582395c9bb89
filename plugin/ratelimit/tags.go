package ratelimit

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A TermKind is the prefix of a consumer's tag that changes its limits.
type TermKind string

// The kinds of term.
const (
	LimitTerm      TermKind = "limit"       // limit:NAMESPACE:SECONDS=N
	BillingDayTerm TermKind = "billing-day" // billing-day:17
	ZoneTerm       TermKind = "tz"          // tz:Europe:Berlin
)

// A Term is what one tag says about a consumer's limits.
type Term struct {
	Kind TermKind // empty for any other tag

	Namespace string
	Window    time.Duration
	Limit     int64

	BillingDay int
	Zone       *time.Location
}

var (
	errLimitTag      = errors.New("write it as limit:NAMESPACE:SECONDS=N, where SECONDS is a window_size and N is from 1 to 1000000000000")
	errBillingDayTag = errors.New("write it as billing-day:N, where N is from 1 to 31")
	errZoneTag       = errors.New("write it as tz: and an IANA time zone with a colon for each slash, such as tz:Europe:Berlin")
	errNoSuchWindow  = errors.New("the consumer's main limit has no window of that size")
	errLogTooLong    = errors.New("a sliding_log's limit is at most 10000")
)

// ParseTag reads a consumer's tag. The error says how to write a malformed one.
func ParseTag(tag string) (Term, error) {
	prefix, text, hasPrefix := strings.Cut(tag, ":")
	switch t := (Term{Kind: TermKind(prefix)}); {
	case !hasPrefix:
	case t.Kind == LimitTerm:
		rest, limit := cutLast(text, "=")
		namespace, seconds := cutLast(rest, ":")
		t.Namespace, t.Limit = namespace, positive(limit, limiter.MaxLimit)
		t.Window = time.Duration(positive(seconds, int64(limiter.Year/time.Second))) * time.Second
		return t, unless(t.Namespace != "" && t.Window > 0 && t.Limit > 0, errLimitTag)
	case t.Kind == BillingDayTerm:
		t.BillingDay = int(positive(text, 31))
		return t, unless(t.BillingDay > 0, errBillingDayTag)
	case t.Kind == ZoneTerm:
		t.Zone = config.Zone(text)
		return t, unless(t.Zone != nil, errZoneTag)
	}
	return Term{}, nil
}

// WindowIn returns the index of the window that a [LimitTerm] changes, or why it can change none.
func (t Term) WindowIn(windows []limiter.Window) (int, error) {
	i := slices.IndexFunc(windows, func(w limiter.Window) bool { return w.Size == t.Window })
	if i < 0 {
		return i, errNoSuchWindow
	}
	return i, unless(windows[i].Algorithm != limiter.SlidingLog || t.Limit <= limiter.MaxLogLimit, errLogTooLong)
}

// A BadTag is a consumer's tag that was ignored.
type BadTag struct {
	Tag string
	Err error
}

// terms are what a consumer's tags say about one namespace. Kong keeps tags in no fixed order, so where two
// disagree the lower number wins, or the zone that comes first in the alphabet.
type terms struct {
	limits     []limitTag
	zone       *time.Location // nil if no tag names one
	billingDay int
}

type limitTag struct {
	Term
	tag string
}

// readsTerms reports whether a consumer's limit:, billing-day: or tz: tag can change anything in cfg.
func readsTerms(cfg *config.Config) bool { return cfg.Namespace != "" || cfg.HasCalendar }

func (p *Plan) readTerms(tags []string) {
	own := &p.terms
	for _, tag := range tags {
		t, err := ParseTag(tag)
		switch {
		case err != nil:
			p.BadTags = append(p.BadTags, BadTag{Tag: tag, Err: err})
		case t.Kind == BillingDayTerm && (own.billingDay == 0 || t.BillingDay < own.billingDay):
			own.billingDay = t.BillingDay
		case t.Kind == ZoneTerm && (own.zone == nil || t.Zone.String() < own.zone.String()):
			own.zone = t.Zone
		case t.Kind == LimitTerm && t.Namespace == p.Namespace:
			own.limits = append(own.limits, limitTag{Term: t, tag: tag})
		}
	}
}

// applyTerms changes a limit's check as the consumer's tags say.
func (p *Plan) applyTerms(check *limiter.Check, limit *config.Limit) {
	if !sharedByAll(&limit.Identity) {
		check.Zone = cmp.Or(p.terms.zone, check.Zone)
		check.BillingDay = cmp.Or(p.terms.billingDay, check.BillingDay)
	}
	var changed [config.MaxWindows]bool
	for _, t := range p.terms.limits {
		if limit.Name != "" {
			continue
		}
		i, err := t.WindowIn(check.Windows)
		if err != nil {
			p.BadTags = append(p.BadTags, BadTag{Tag: t.tag, Err: err})
			continue
		}
		if !slices.Contains(changed[:], true) {
			check.Windows = p.copyOf(check.Windows)
		}
		if !changed[i] || t.Limit < check.Windows[i].Limit {
			check.Windows[i].Limit = t.Limit
			changed[i] = true
		}
	}
}

// copyOf returns windows in the plan's own memory, where they may be changed.
func (p *Plan) copyOf(windows []limiter.Window) []limiter.Window {
	start := len(p.windows)
	p.windows = append(p.windows, windows...)
	return slices.Clip(p.windows[start:])
}

// sharedByAll reports whether all consumers share id's counters. One consumer's tz: or billing-day: tag
// must not change when those reset.
func sharedByAll(id *fields.Identity) bool {
	return !slices.ContainsFunc(id.By, func(by fields.Identifier) bool {
		return by != fields.ByGlobal && by != fields.ByService && by != fields.ByRoute && by != fields.ByPath
	})
}

func cutLast(text, separator string) (before, after string) {
	i := strings.LastIndex(text, separator)
	return text[:max(i, 0)], text[i+1:]
}

// positive returns the number from 1 to most that text spells in digits, or else 0.
func positive(text string, most int64) int64 {
	if n, err := strconv.ParseUint(text, 10, 63); err == nil && int64(n) <= most {
		return int64(n)
	}
	return 0
}

func unless(ok bool, err error) error {
	if ok {
		return nil
	}
	return err
}
