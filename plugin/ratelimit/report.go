package ratelimit

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A usageReport is the answer at usage_path.
type usageReport struct {
	Limits []windowUsage `json:"limits"`
}

// A windowUsage has the fields below Reset only where they apply.
type windowUsage struct {
	Rule      string `json:"rule"`   // empty for the main limit
	Window    int64  `json:"window"` // seconds
	Limit     int64  `json:"limit"`  // with any grants
	Used      int64  `json:"used"`
	Remaining int64  `json:"remaining"`
	Reset     int64  `json:"reset"` // Unix seconds

	Period         string `json:"period,omitempty"`
	Currency       string `json:"currency,omitempty"` // of which the amounts are millionths
	Granted        int64  `json:"granted,omitempty"`
	Overage        *int64 `json:"overage,omitempty"`
	AllowedOverage int64  `json:"allowed_overage,omitempty"`
	BannedUntil    int64  `json:"banned_until,omitempty"` // Unix seconds
}

// reportUsage answers with the caller's counts, and charges nothing.
func (r *Request) reportUsage(ctx context.Context) {
	report := usageReport{Limits: []windowUsage{}}
	if len(r.Plan.Checks) > 0 {
		err := r.engine.Store().Peek(ctx, r.Plan.Checks, &r.Decision)
		if err != nil {
			r.refuseAsUnavailable()
			return
		}
		r.Decided = true
		for i := range r.Decision.Windows {
			report.Limits = append(report.Limits, r.usageOf(&r.Decision.Windows[i]))
		}
	}
	body, _ := json.Marshal(report) // strings and integers always encode
	r.Outcome = Usage
	r.verdict.Status = http.StatusOK
	r.verdict.Body = string(body)
	r.verdict.ContentType = engine.JSON
	r.verdict.Headers.Text("Cache-Control", "no-store")
}

func (r *Request) usageOf(s *limiter.Status) windowUsage {
	check := &r.Plan.Checks[s.Check]
	limit := r.Plan.Charges[s.Check].Limit
	usage := windowUsage{
		Rule:      limit.Name,
		Window:    seconds(s.Size),
		Limit:     s.Limit,
		Used:      s.Used,
		Remaining: s.Remaining,
		Reset:     resetTime(s, r.Decision.Now),
		Currency:  limit.OnReply.Currency(),
		Granted:   s.Granted,
	}
	for name, size := range config.Periods {
		if s.Algorithm == limiter.Calendar && s.Size == size {
			usage.Period = name
		}
	}
	if check.Overage != 0 && s.Size == check.Windows[check.Longest()].Size {
		usage.Overage = &s.Overage
		usage.AllowedOverage = check.Overage
	}
	if s.Ban > 0 {
		usage.BannedUntil = r.Decision.Now.Add(s.Ban + time.Second - 1).Unix()
	}
	return usage
}
