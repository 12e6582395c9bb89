package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Report says what the proposed config would have done.
type Report struct {
	Lines      int `json:"lines"`
	Unreadable int `json:"unreadable"` // lines that are cut off or not Kong's
	Unreached  int `json:"unreached"`  // requests that Kong answered before a limiter's turn

	Requests     int       `json:"requests"` // the rest, of which the further figures are parts
	From         time.Time `json:"from"`
	To           time.Time `json:"to"`
	Refused      int       `json:"refused"`
	Forbidden    int       `json:"forbidden"` // refused for their identity, and not among Refused
	Delayed      int       `json:"delayed"`
	Unlimited    int       `json:"unlimited"`      // bypassed, or under no instance
	RefusedInLog int       `json:"refused_in_log"` // by the limiter that Kong had then

	Limits []Limit  `json:"limits"`
	Notes  []string `json:"notes"`
}

// A Limit is the outcome of one main limit, group or rule.
type Limit struct {
	Scope          string   `json:"scope"`
	Namespace      string   `json:"namespace,omitempty"`
	Group          string   `json:"group,omitempty"`
	Rule           string   `json:"rule,omitempty"`
	Requests       int      `json:"requests"`
	Refused        int      `json:"refused"` // a request that several limits refuse is the tightest one's
	ClientsSeen    int      `json:"clients_seen"`
	ClientsRefused int      `json:"clients_refused"`
	Windows        []Window `json:"windows"`
	Clients        []Client `json:"clients"` // the most refused first, and then the busiest
}

// A Window is one of a limit's windows.
type Window struct {
	Size      int64  `json:"window"`
	Type      string `json:"window_type"`
	Limit     int64  `json:"limit"`
	P99       int64  `json:"p99"`      // the 99th percentile of the clients' own, outliers aside
	Outliers  int    `json:"outliers"` // clients that ask for several times as much as the rest
	Suggested int64  `json:"suggested_limit"`
}

// A Client is one identity's outcome.
type Client struct {
	Client     string `json:"client"`
	Identifier string `json:"identifier"`
	Identity   string `json:"identity"`
	FirstSeen  string `json:"first_seen"` // a log and a line
	Requests   int    `json:"requests"`
	Refused    int    `json:"refused"`
	Rates      []Rate `json:"rates"` // one for each of the limit's windows
}

// A Rate is what a client asked for in a window of one size, among those in which it sent anything.
type Rate struct {
	P99  int64 `json:"p99"`
	Peak int64 `json:"peak"`
}

func (r *Report) count(at int64, wasLimited bool) {
	start := time.UnixMilli(at).UTC()
	if r.Requests++; r.Requests == 1 || start.Before(r.From) {
		r.From = start
	}
	if start.After(r.To) {
		r.To = start
	}
	if wasLimited {
		r.RefusedInLog++
	}
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// finish completes the report, unless it would mislead.
func (r *replayer) finish() (*Report, error) {
	report, late := &r.report, r.timeline.late
	report.Limits, report.Notes = []Limit{}, []string{}
	for _, log := range r.Logs {
		report.Lines, report.Unreadable = report.Lines+log.Lines, report.Unreadable+log.Unreadable
		if log.Unreadable > 0 {
			report.note("%s: skipped %d of %d lines as cut off or not Kong's (%v).", log.Name, log.Unreadable, log.Lines, log.FirstProblem)
		}
	}
	switch {
	case report.Lines == 0:
		return nil, errors.New("the log is empty")
	case report.Requests == 0:
		return nil, errors.New("no request in the log would reach a limiter: each has no route, or Kong answered it first, as with 401")
	case !slices.ContainsFunc(r.Gateway.Instances, func(in *gateway.Instance) bool { return r.plugins[in].picked }):
		return nil, fmt.Errorf("no instance in %s applies to any request: name its services, routes and consumers as the log does", r.File.Name)
	case late*100 > report.Requests:
		return nil, fmt.Errorf("%d of %d requests are too far out of order: pass each node's log by itself rather than joined, or raise --lookahead", late, report.Requests)
	case late > 0:
		report.note("Some requests took so long that they were replayed out of order: %d. Raise --lookahead to sort them too.", late)
	}

	for _, l := range r.timeline.limits.sorted() {
		report.Limits = append(report.Limits, l.summary())
	}
	r.addCaveats()
	return report, nil
}

// addCaveats notes where Kong may do otherwise than the replay, or the log says too little.
func (r *replayer) addCaveats() {
	report := &r.report
	if fellBack := r.timeline.fellBack; fellBack > 0 {
		report.note("Requests that lacked their identifier were counted by credential or by address: %d.", fellBack)
	}
	for _, in := range r.Gateway.Instances {
		where := fmt.Sprintf("%s (%s)", in.Where, in.Label)
		for _, problem := range in.Config.Problems {
			report.note("%s has a mistake: %s.", where, problem)
		}
		if !r.plugins[in].picked {
			report.note("%s applies to no request in the log.", where)
			continue
		}
		if in.Scope.Resource != "" {
			report.note("%s was applied to every request, since the file does not say where it is attached.", where)
		}
		if in.Local || in.Config.Throttling != nil {
			report.note("%s counts or queues on each node, and was replayed as if there were one.", where)
		}
		if slices.ContainsFunc(in.Config.Limits, func(l *config.Limit) bool { return l.OnReply != nil }) {
			report.note("%s charges by the reply. A request was charged only its reserve where the log does not tell its cost: "+
				"for LLM tokens, for a cost_header that was not logged, and for a request that was refused at the time.", where)
		}
	}
	if slices.ContainsFunc(report.Limits, func(l Limit) bool {
		return slices.ContainsFunc(l.Clients, func(c Client) bool { return slices.Contains(strings.Split(c.Identifier, ","), "credential") })
	}) {
		report.note("The log tells credentials apart by id. If a credential has none in the file, DB-less Kong makes one up on each node and at each load, so it shows here as several clients.")
	}
	if slices.ContainsFunc(report.Limits, func(l Limit) bool {
		return slices.ContainsFunc(l.Windows, func(w Window) bool { return float64(w.Size) > report.To.Sub(report.From).Seconds() })
	}) {
		report.note("Some windows are longer than the log, so their rates and suggested limits are too low.")
	}
}

func (l *limit) summary() Limit {
	slices.Sort(l.scopes)
	s := Limit{Scope: strings.Join(l.scopes, "; "), Namespace: l.namespace, Group: l.group, Rule: l.rule, ClientsSeen: len(l.clients)}
	p99s := make([][]int64, len(l.check.Windows))
	for _, c := range l.clients {
		rates := make([]Rate, len(c.meters))
		for i := range c.meters {
			m := &c.meters[i]
			m.endWindow()
			rates[i] = Rate{P99: m.past.percentile(99), Peak: m.past.percentile(100)}
			p99s[i] = append(p99s[i], rates[i].P99)
		}
		s.Clients = append(s.Clients, Client{
			Client:     c.label,
			Identifier: c.kind,
			Identity:   c.value,
			FirstSeen:  c.firstSeen,
			Requests:   c.requests,
			Refused:    c.refused,
			Rates:      rates,
		})
		s.Requests, s.Refused, s.ClientsRefused = s.Requests+c.requests, s.Refused+c.refused, s.ClientsRefused+min(c.refused, 1)
	}
	slices.SortFunc(s.Clients, func(a, b Client) int {
		return cmp.Or(b.Refused-a.Refused, b.Requests-a.Requests, strings.Compare(a.Client, b.Client))
	})

	for i, w := range l.check.Windows {
		p99, outliers := ordinaryRate(p99s[i])
		most := int64(limiter.MaxLimit)
		if w.Algorithm == limiter.SlidingLog {
			most = limiter.MaxLogLimit
		}
		s.Windows = append(s.Windows, Window{
			Size:      int64(w.Size / time.Second),
			Type:      w.Algorithm.String(),
			Limit:     w.Limit,
			P99:       p99,
			Outliers:  outliers,
			Suggested: min(withHeadroom(p99), most),
		})
	}
	return s
}
