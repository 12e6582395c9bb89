package ratelimit

import "rate-limiting-go/limiter"

// auditKey is where the record appears in what Kong's logging plugins deliver.
const auditKey = "rate_limiting"

// audit records a refusal for Kong's logging plugins. reason differs from result in a dry run.
func (a *access) audit(result, reason outcome, retryAfter int64) {
	record := a.request.Audit(string(result), a.namespace)
	record.Text("reason", string(reason))
	record.Text("group", a.plan.Group)
	if retryAfter > 0 {
		record.Number("retry_after", retryAfter)
	}

	check := 0
	if a.decided {
		s := a.decision.Tightest()
		check = s.Check
		record.Text("rule", a.plan.Checks[check].Key.Rule)
		record.Text("window_type", s.Algorithm.String())
		record.Number("window", seconds(s.Size))
		record.Number("limit", s.Limit)
		record.Number("count", s.Used)
		record.Number("reset", resetTime(s, a.decision.Now))
		record.Text("source", a.decision.Source.String())
	}
	if reason != forbidden {
		record.Text("identifier", a.plan.Identities[check].Kind)
		record.Text("identity", a.plan.Identities[check].Shown)
	}

	switch {
	case a.redis == nil || reason == forbidden:
		record.Text("redis", "not_used")
	case reason == unavailable || a.decision.Source == limiter.Fallback:
		record.Text("redis", "unreachable")
	default:
		record.Text("redis", "in_use")
	}
	a.event.Serialize(auditKey, record)
}
