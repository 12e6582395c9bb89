package replay

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/limiter"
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

	Limits []Limit `json:"limits"`

	// Unchecked says what the log did not tell. Unless it is empty, the figures may be wrong.
	Unchecked []string `json:"unchecked"`
	Notes     []string `json:"notes"`
}

// A Limit is the outcome of one main limit, group or rule.
type Limit struct {
	Scope          string   `json:"scope"`
	Namespace      string   `json:"namespace,omitempty"`
	Group          string   `json:"group,omitempty"`
	Rule           string   `json:"rule,omitempty"`
	Requests       int      `json:"requests"`
	Refused        int      `json:"refused"` // a request that several limits refuse is the tightest one's
	Overage        int      `json:"overage"` // requests served past the limit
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
	Overage    int    `json:"overage"`
	Rates      []Rate `json:"rates"` // one for each of the limit's windows
}

// A Rate is what a client asked for in a window of one size, among those in which it sent anything.
type Rate struct {
	P99  int64 `json:"p99"`
	Peak int64 `json:"peak"`
}

func (r *Report) count(at int64, wasLimited bool) {
	start := time.UnixMilli(at).UTC()
	r.Requests++
	if r.Requests == 1 || start.Before(r.From) {
		r.From = start
	}
	if start.After(r.To) {
		r.To = start
	}
	if wasLimited {
		r.RefusedInLog++
	}
}

func (l *limit) summary() Limit {
	slices.Sort(l.scopes)
	s := Limit{
		Scope:       strings.Join(l.scopes, "; "),
		Namespace:   l.namespace,
		Group:       l.group,
		Rule:        l.rule,
		ClientsSeen: len(l.clients),
	}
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
			Overage:    c.overage,
			Rates:      rates,
		})
		s.Requests += c.requests
		s.Refused += c.refused
		s.Overage += c.overage
		s.ClientsRefused += min(c.refused, 1)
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
