package ratelimit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/limiter"
)

// auditKey is where the record appears in what Kong's logging plugins deliver.
const auditKey = "rate_limiting"

// thresholdReached is the reason for the record of a request that no limit refused.
const thresholdReached Outcome = "threshold"

// audit records a refusal or a threshold for Kong's logging plugins. In a dry run, the reason is the
// outcome that the request would have had.
func (r *Request) audit(reason Outcome, retryAfter int64) {
	record := &r.verdict.Audit
	record.Begin(auditKey, r.Facts.Source, string(r.Outcome), r.Namespace)
	record.Text("reason", string(reason))
	if retryAfter > 0 {
		record.Number("retry_after", retryAfter)
	}

	check := 0
	if s := cmp.Or(r.Refuser, r.auditThresholds()); s != nil {
		check = s.Check
		record.Text("rule", r.Plan.Checks[check].Key.Rule)
		record.Text("window_type", s.Algorithm.String())
		record.Number("window", seconds(s.Size))
		record.Number("limit", s.Limit)
		record.Number("count", s.Used)
		record.Number("reset", resetTime(s, r.Decision.Now))
		record.Text("source", r.Decision.Source.String())
		if s.BanStarted {
			record.Text("ban", "started")
		} else if s.Ban > 0 {
			record.Text("ban", "active")
		}
	}
	record.Text("group", r.group(check))
	record.Text("model", r.Plan.call.Model)
	if reason != Forbidden {
		record.Text("identifier", r.Plan.Charges[check].Identity.Kind)
		record.Text("identity", r.Plan.Charges[check].Identity.Shown)
	}

	switch {
	case r.engine.cfg.Redis == nil || reason == Forbidden:
		record.Text("redis", "not_used")
	case reason == Unavailable || r.Decision.Source == limiter.Fallback:
		record.Text("redis", "unreachable")
	default:
		record.Text("redis", "in_use")
	}
}

// group returns the consumer's entry in the group_limits of a check's limit, or else in the main limit's.
func (r *Request) group(check int) string {
	if check < len(r.Plan.Charges) && r.Plan.Charges[check].Group != "" {
		return r.Plan.Charges[check].Group
	}
	if group := r.engine.cfg.Main().GroupOf(r.Plan.groupTags); group != nil {
		return group.Group
	}
	return ""
}

// auditThresholds records the thresholds that the request was told of, since no other request will be.
// It returns the window with the highest, or nil if there is none.
func (r *Request) auditThresholds() *limiter.Status {
	if len(r.thresholds) == 0 {
		return nil
	}
	slices.SortStableFunc(r.thresholds, func(a, b limiter.Status) int { return b.Threshold - a.Threshold })
	var all []string
	for _, s := range r.thresholds {
		all = append(all, fmt.Sprintf("%s=%d", cmp.Or(r.Plan.Checks[s.Check].Key.Rule, r.Namespace), s.Threshold))
	}
	r.verdict.Audit.Number("threshold", int64(r.thresholds[0].Threshold))
	r.verdict.Audit.Text("thresholds", strings.Join(all, ", "))
	return &r.thresholds[0]
}
