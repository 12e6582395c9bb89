package ratelimit

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A TermKind is the prefix of a consumer's tag that changes its limits.
type TermKind string

// The kinds of term.
const (
	LimitTerm      TermKind = "limit"       // limit:NAMESPACE:WINDOW=N, or limit:NAMESPACE:RULE:WINDOW=N
	BillingDayTerm TermKind = "billing-day" // billing-day:17
	ZoneTerm       TermKind = "tz"          // tz:Europe:Berlin
)

// A Term is what one tag says about a consumer's limits.
type Term struct {
	Kind TermKind // empty for any other tag

	// Namespace ends with a colon and a rule's name if the tag is for a rule. Both names may have colons of their
	// own, so only [Term.Sets] can tell.
	Namespace string
	Window    time.Duration
	Limit     int64

	BillingDay int
	Zone       *time.Location
}

var (
	errLimitTag = errors.New("write it as limit:NAMESPACE:WINDOW=N or limit:NAMESPACE:RULE:WINDOW=N, " +
		"where WINDOW is a window_size or a period and N is from 0 to 1000000000000")
	errBillingDayTag = errors.New("write it as billing-day:N, where N is from 1 to 31")
	errZoneTag       = errors.New(
		"write it as tz: and an IANA time zone with a colon for each slash, such as tz:Europe:Berlin")
	errNoSuchWindow = errors.New("the consumer's limit has no window of that size")
	errLogTooLong   = errors.New("a sliding_log's limit is at most 10000")
)

// ParseTag reads a consumer's tag. The error says how to write a malformed one.
func ParseTag(tag string) (Term, error) {
	kind, text := kindOf(tag)
	t := Term{Kind: kind}
	switch kind {
	case LimitTerm:
		return parseLimitTag(text)
	case BillingDayTerm:
		day, ok := numberFrom(text, 1, 31)
		if !ok {
			return t, errBillingDayTag
		}
		t.BillingDay = int(day)
	case ZoneTerm:
		t.Zone = config.Zone(text)
		if t.Zone == nil {
			return t, errZoneTag
		}
	}
	return t, nil
}

// kindOf returns the kind of a tag that is a term, and what follows it.
func kindOf(tag string) (kind TermKind, text string) {
	prefix, text, found := strings.Cut(tag, ":")
	kind = TermKind(prefix)
	if found && (kind == LimitTerm || kind == BillingDayTerm || kind == ZoneTerm) {
		return kind, text
	}
	return "", ""
}

func parseLimitTag(text string) (Term, error) {
	rest, number := cutLast(text, "=")
	namespace, window := cutLast(rest, ":")
	limit, ok := numberFrom(number, 0, limiter.MaxLimit)
	t := Term{Kind: LimitTerm, Namespace: namespace, Window: config.Periods[window], Limit: limit}
	if t.Window == 0 {
		size, _ := numberFrom(window, 1, seconds(limiter.Year))
		t.Window = time.Duration(size) * time.Second
	}
	if !ok || namespace == "" || t.Window == 0 {
		return t, errLimitTag
	}
	return t, nil
}

// Sets reports whether a [LimitTerm] is for this rule, or with "" for the namespace's main limit.
func (t Term) Sets(namespace, rule string) bool {
	rest, inNamespace := strings.CutPrefix(t.Namespace, namespace)
	if rule == "" {
		return inNamespace && rest == ""
	}
	name, isRule := strings.CutPrefix(rest, ":")
	return inNamespace && isRule && name == rule
}

// WindowIn returns the index of the window that a [LimitTerm] changes, or why it can change none.
func (t Term) WindowIn(windows []limiter.Window) (int, error) {
	i := slices.IndexFunc(windows, func(w limiter.Window) bool { return w.Size == t.Window })
	switch {
	case i < 0:
		return i, errNoSuchWindow
	case !canHold(windows[i], t.Limit):
		return i, errLogTooLong
	}
	return i, nil
}

// canHold reports whether a window's algorithm works with this limit.
func canHold(w limiter.Window, limit int64) bool {
	return w.Algorithm != limiter.SlidingLog || limit <= limiter.MaxLogLimit
}

// A BadTag is a consumer's tag that was ignored.
type BadTag struct {
	Tag string
	Err error
}

// terms are what a consumer's tags say about one namespace. Kong keeps tags in no fixed order, so where two
// disagree the lower number wins, or the zone that comes first in the alphabet.
type terms struct {
	calendarTerms
	limits []limitTag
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
		if kind, _ := kindOf(tag); kind == "" {
			continue
		}
		t, err := ParseTag(tag)
		switch {
		case err != nil:
			p.BadTags = append(p.BadTags, BadTag{Tag: tag, Err: err})
		case t.Kind == BillingDayTerm && (own.billingDay == 0 || t.BillingDay < own.billingDay):
			own.billingDay = t.BillingDay
		case t.Kind == ZoneTerm && (own.zone == nil || t.Zone.String() < own.zone.String()):
			own.zone = t.Zone
		case t.Kind == LimitTerm && strings.HasPrefix(t.Namespace, p.Namespace):
			own.limits = append(own.limits, limitTag{Term: t, tag: tag})
		}
	}
}

// applyLimitTags gives a check the numbers that the consumer's tags set.
func (p *Plan) applyLimitTags(check *limiter.Check) {
	var changed [config.MaxWindows]bool
	for _, t := range p.terms.limits {
		if !t.Sets(p.Namespace, check.Key.Rule) {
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

func cutLast(text, separator string) (before, after string) {
	i := strings.LastIndex(text, separator)
	return text[:max(i, 0)], text[i+1:]
}

// numberFrom returns the number from least to most that text spells in digits.
func numberFrom(text string, least, most int64) (n int64, ok bool) {
	parsed, err := strconv.ParseUint(text, 10, 63)
	if err != nil || int64(parsed) < least || int64(parsed) > most {
		return 0, false
	}
	return int64(parsed), true
}
