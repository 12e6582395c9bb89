package replay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
)

// A trouble is why some requests were not decided as the config says: an expression failed, or the log
// lacks a fact.
type trouble struct {
	instance    *gateway.Instance
	rule, field string     // of the expression; field is empty if the trouble is with a reply's cost
	lacks       facts.Fact // empty if Kong would have the trouble too
	cause       string     // of a failure
}

// troubles says how often each trouble occurred, and where in the logs it first did.
type troubles map[trouble]*occurrences

type occurrences struct {
	count int
	first string
}

func (all troubles) add(v *visit, t trouble) {
	t.instance = v.plugin.Instance
	if all[t] == nil {
		all[t] = &occurrences{first: v.where()}
	}
	all[t].count++
}

func (all troubles) addFailure(v *visit, failure ratelimit.Failure) {
	t := trouble{rule: failure.Limit.Name, field: failure.Field, cause: failure.Err.Error()}
	if unknown, ok := errors.AsType[*expression.Unknown](failure.Err); ok {
		t.lacks = unknown.Fact
	}
	all.add(v, t)
}

func (all troubles) addTo(report *Report) {
	var notes, unchecked []string
	for t, seen := range all {
		subject := "expressions." + t.field + " of " + limitLabel(t.rule)
		if t.field == "" {
			subject = "the cost of a reply"
		}
		requests := fmt.Sprintf("%d of the requests, first at %s", seen.count, seen.first)
		if t.lacks == "" {
			notes = append(notes,
				fmt.Sprintf("%s: %s failed for %s: %s.", t.instance.Where, subject, requests, t.cause))
		} else {
			unchecked = append(unchecked, fmt.Sprintf("%s: %s is not known for %s. It depends on %s",
				t.instance.Where, subject, requests, konglog.Missing(t.lacks)))
		}
	}
	report.Notes = append(report.Notes, slices.Sorted(slices.Values(notes))...)
	report.Unchecked = append(report.Unchecked, slices.Sorted(slices.Values(unchecked))...)
}

func limitLabel(rule string) string {
	if rule == "" {
		return "the main limit"
	}
	return "the rule " + rule
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// finish completes the report, unless it would mislead.
func (r *replayer) finish() (*Report, error) {
	report := &r.report
	report.Limits = []Limit{}
	report.Unchecked = []string{}
	report.Notes = []string{}
	for _, log := range r.Logs {
		report.addLog(log)
	}
	err := r.whyUseless()
	if err != nil {
		return nil, err
	}
	for _, l := range r.timeline.limits.sorted() {
		report.Limits = append(report.Limits, l.summary())
	}

	if late := r.timeline.late; late > 0 {
		report.note("Some requests took so long that they were replayed out of order: %d. "+
			"Raise --lookahead to sort them too.", late)
	}
	if fellBack := r.timeline.fellBack; fellBack > 0 {
		report.note("Requests that lacked their identifier were counted by credential or by address: %d.", fellBack)
	}
	for _, in := range r.Gateway.Instances {
		r.noteInstance(in)
	}
	r.timeline.troubles.addTo(report)
	report.noteLimits()
	return report, nil
}

func (r *Report) addLog(log *konglog.Log) {
	r.Lines += log.Lines
	r.Unreadable += log.Unreadable
	if log.Unreadable == 0 {
		return
	}
	skipped := fmt.Sprintf("%s: skipped %d of %d lines as cut off or not Kong's (%v).",
		log.Name, log.Unreadable, log.Lines, log.FirstProblem)
	if log.Damaged > max(log.Lines/100, 1) { // a rotated log may begin with half a record
		r.Unchecked = append(r.Unchecked, skipped)
	} else {
		r.Notes = append(r.Notes, skipped)
	}
}

// whyUseless returns why no figure of the report can be trusted, or nil.
func (r *replayer) whyUseless() error {
	picked := func(in *gateway.Instance) bool { return r.plugins[in].picked }
	switch late, requests := r.timeline.late, r.report.Requests; {
	case r.report.Lines == 0:
		return errors.New("the log is empty")
	case requests == 0:
		return errors.New("no request in the log would reach a limiter: " +
			"each has no route, or Kong answered it first, as with 401")
	case !slices.ContainsFunc(r.Gateway.Instances, picked):
		return fmt.Errorf("no instance in %s applies to any request: "+
			"name its services, routes and consumers as the log does", r.File.Name)
	case late*100 > requests:
		return fmt.Errorf("%d of %d requests are too far out of order: "+
			"pass each node's log by itself rather than joined, or raise --lookahead", late, requests)
	}
	return nil
}

// noteInstance says where Kong may run an instance otherwise than the replay did.
func (r *replayer) noteInstance(in *gateway.Instance) {
	report := &r.report
	where := fmt.Sprintf("%s (%s)", in.Where, in.Label)
	for _, problem := range in.Config.Problems {
		report.note("%s has a mistake: %s.", where, problem)
	}
	if !r.plugins[in].picked {
		report.note("%s applies to no request in the log.", where)
		return
	}
	if in.Scope.Resource != "" {
		report.note("%s was applied to every request, since the file does not say where it is attached.", where)
	}
	if in.Local || in.Config.Throttling != nil {
		report.note("%s counts or queues on each node, and was replayed as if there were one.", where)
	}
	for _, limit := range in.Config.Limits {
		if reported, looked := r.plugins[in].reported[limit.Name]; looked && !reported {
			report.Unchecked = append(report.Unchecked, fmt.Sprintf("%s: %s charged each reply its reserve. "+
				"It depends on %s",
				in.Where, limitLabel(limit.Name), konglog.Missing(facts.ReplyHeader(limit.OnReply.CostHeader))))
		}
		if countsTokens(limit) {
			report.Unchecked = append(report.Unchecked, fmt.Sprintf("%s: %s counts LLM tokens, which no log tells, "+
				"so it was left out; try it as a dry run", in.Where, limitLabel(limit.Name)))
		}
	}
}

// noteLimits says how to read the figures of some limits.
func (r *Report) noteLimits() {
	var byCredential, longer, prepaid bool
	isCredential := func(c Client) bool { return slices.Contains(strings.Split(c.Identifier, ","), "credential") }
	for _, l := range r.Limits {
		byCredential = byCredential || slices.ContainsFunc(l.Clients, isCredential)
		for _, w := range l.Windows {
			longer = longer || float64(w.Size) > r.To.Sub(r.From).Seconds()
			prepaid = prepaid || w.Limit == 0
		}
	}
	if byCredential {
		r.note("The log tells credentials apart by id. If a credential has none in the file, DB-less Kong makes one " +
			"up on each node and at each load, so it shows here as several clients.")
	}
	if longer {
		r.note("Some windows are longer than the log, so their rates and suggested limits are too low.")
	}
	if prepaid {
		r.note("A limit of 0 serves only grants and overage, and a replay has no grants.")
	}
}
