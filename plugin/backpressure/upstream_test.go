package backpressure

import (
	"log/slog"
	"testing"
	"time"

	"rate-limiting-go/plugin/facts"
)

// A timeline feeds an upstream results, on simulated time.
type timeline struct {
	*upstream
	now time.Time
}

func newTimeline(t *testing.T, fields string) *timeline {
	return &timeline{newUpstream("payments", mustParse(t, fields), slog.New(slog.DiscardHandler)), time.Unix(0, 0)}
}

// end has so many requests end in turn, and returns the last one's grace.
func (l *timeline) end(count int, how ending, latency time.Duration) (grace time.Duration) {
	for range count {
		admitted := l.now
		l.now = l.now.Add(latency + 50*ms)
		grace = l.learn(l.now, ticket{Admitted: admitted}, result{how, latency}, l.cfg)
	}
	return grace
}

func TestTheRateShrinksWithTheLimitAndOnlyAnswersGrowThem(t *testing.T) {
	l := newTimeline(t, `"max_rate": 1000, "latency_target": 100, "min_concurrent": 5, "breaker": {"enabled": false}`)
	for _, step := range []struct {
		how        ending
		latency    time.Duration
		concurrent int
	}{
		{aborted, 500 * ms, 5},
		{errored, ms, 5},
		{aborted, ms, 5},
		{notSent, 0, 5},
		{answered, ms, 50},
		{timedOut, 500 * ms, 5},
	} {
		l.end(400, step.how, step.latency)
		if got := l.limits(everybody); got.Concurrent != step.concurrent || got.Rate != float64(20*step.concurrent) {
			t.Fatalf("after %+v the limits are %+v", step, got)
		}
	}
}

func TestAnAbandonedRequestKeepsItsPermitAboutAsLongAsTheUpstreamTakes(t *testing.T) {
	l := newTimeline(t, "")
	for _, step := range []struct {
		how            ending
		latency, grace time.Duration
	}{
		{aborted, 10 * ms, time.Second}, // nothing is known yet
		{answered, 200 * ms, 0},
		{errored, 900 * ms, 0},
		{aborted, 10 * ms, 200 * ms},
		{timedOut, 300 * ms, 300 * ms},
		{timedOut, time.Minute, time.Second},
	} {
		if got := l.end(1, step.how, step.latency); got != step.grace {
			t.Errorf("%+v: the grace is %v", step, got)
		}
	}
}

func TestAGRPCStatusEndsARequestAsItsHTTPStatusDoes(t *testing.T) {
	cfg := mustParse(t, "")
	for code, want := range map[string]ending{
		"": answered, "0": answered, "1": answered, "5": answered, "4": errored, "13": errored, "14": errored,
	} {
		reply := facts.Map{facts.ReplySource: "service", facts.ReplyStatus: "200", facts.ReplyGRPCStatus: code}
		if got := cfg.ending(reply); got != want {
			t.Errorf("the gRPC status %q ends a request as %s, want %s", code, got, want)
		}
	}
}
