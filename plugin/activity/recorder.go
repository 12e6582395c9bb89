package activity

import (
	"slices"
	"strings"
	"sync"
	"time"

	"rate-limiting-go/limiter"
)

const (
	// maxWaitingEvents is how many events a node keeps for each stream while Redis does not take them.
	maxWaitingEvents = 10_000

	// sampledRefusals is how many of an interval's most refused clients join the recent refusals.
	sampledRefusals = 10
)

// A Recorder counts requests and collects events, in bounded memory. It is safe for concurrent use, and the
// zero value is empty.
type Recorder struct {
	mu         sync.Mutex
	present    interval
	events     map[Stream][]Event
	lostEvents int64

	intervals  int64         // that have ended
	currencies Currencies    // that are yet to be posted
	newConfig  chan struct{} // is told of each config's first request; may be nil
}

// An interval is what has happened since the last report.
type interval struct {
	traffic                   Traffic
	busiest, refused, fullest ranking
}

// A Request is what a [Recorder] is told of one request. It keeps none of its memory.
type Request struct {
	Config       *Config // may be nil
	Checks       []limiter.Check
	Windows      []limiter.Status // of the checks; none if no counter decided the request
	WithoutRedis bool

	Refusal     Refusal // with no Reason, the request was admitted
	RefusedName string  // of the Refusal's client, if it has one
}

// Record counts a request.
func (r *Recorder) Record(request *Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := &r.present
	if request.Refusal.Reason == "" {
		now.traffic.Admitted++
	} else {
		now.traffic.Refused++
		now.countRefusal(&request.Refusal, request.RefusedName)
	}
	if request.WithoutRedis {
		now.traffic.WithoutRedis++
	}
	if c := request.Config; c != nil && c.notedIn.Load() != r.round() && len(request.Checks) > 0 {
		r.noteCurrencies(c, request.Checks[0].Key.Namespace)
	}
	now.countClients(request.Checks)
	for i := range request.Windows {
		s := &request.Windows[i]
		check := &request.Checks[s.Check]
		now.fullest.measure(Rank{
			Client: ClientOf(check.Key),
			Name:   check.Name,
			Count:  s.Used,
			Rule:   check.Key.Rule,
			Window: int64(s.Size / time.Second),
			Limit:  s.Capacity(),
		})
	}
}

// countClients counts the request once for each of its identities, however many limits count by it.
func (in *interval) countClients(checks []limiter.Check) {
	for i := range checks {
		client := ClientOf(checks[i].Key)
		counted := false
		for j := range i {
			counted = counted || ClientOf(checks[j].Key) == client
		}
		if !counted {
			in.busiest.count(client, checks[i].Name)
		}
	}
}

func (in *interval) countRefusal(refusal *Refusal, name string) {
	if refusal.Identifier == "" {
		return
	}
	e := in.refused.count(refusal.Client, name)
	if e.refusal == nil {
		kept := *refusal
		kept.Client = e.Client
		kept.RequestID = strings.Clone(refusal.RequestID)
		kept.Time = time.Now().UTC()
		e.refusal = &kept
	}
}

// OnEvent takes a store's threshold or ban.
func (r *Recorder) OnEvent(happened limiter.Event) {
	e := eventOf(happened)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events[e.stream()]) >= maxWaitingEvents {
		r.lostEvents++
		return
	}
	if r.events == nil {
		r.events = map[Stream][]Event{}
	}
	r.events[e.stream()] = append(r.events[e.stream()], e)
}

// waitingEvents returns a stream's oldest events. They stay until dropEvents.
func (r *Recorder) waitingEvents(stream Stream, most int) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events[stream][:min(len(r.events[stream]), most)]
}

func (r *Recorder) dropEvents(stream Stream, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events[stream] = r.events[stream][count:]
}

// endInterval returns what has happened since the last call, and how many events have been lost in all.
func (r *Recorder) endInterval() (ended interval, lostEvents int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended = r.present
	r.present = interval{}
	r.intervals++
	return ended, r.lostEvents
}

// A history is the intervals that a report covers.
type history struct {
	traffic                   []Traffic // the latest last
	busiest, refused, fullest [][]Rank  // the latest first
	refusals                  []Refusal // the latest first
}

func (h *history) add(in interval) {
	h.traffic = append(h.traffic, in.traffic)
	h.traffic = h.traffic[max(len(h.traffic)-int(TrafficSpan/Interval), 0):]

	const intervals = int(TopSpan / Interval)
	h.busiest = pushFront(h.busiest, in.busiest.ranks(), intervals)
	h.refused = pushFront(h.refused, in.refused.ranks(), intervals)
	h.fullest = pushFront(h.fullest, in.fullest.ranks(), intervals)

	top := in.refused.top()
	for _, e := range slices.Backward(top[:min(len(top), sampledRefusals)]) {
		refusal := *e.refusal
		refusal.Count = e.Count
		h.addRefusal(refusal)
	}
}

// addRefusal puts a refusal first. It takes the place of an earlier one with the same cause.
func (h *history) addRefusal(refusal Refusal) {
	i := slices.IndexFunc(h.refusals, func(earlier Refusal) bool { return refusal.sameCause(&earlier) })
	if i >= 0 {
		refusal.Count += h.refusals[i].Count
		h.refusals = slices.Delete(h.refusals, i, i+1)
	}
	h.refusals = pushFront(h.refusals, refusal, maxRefusals)
}

func pushFront[T any](list []T, first T, most int) []T {
	return slices.Insert(list[:min(len(list), most-1)], 0, first)
}

func (h *history) report(node Node) Report {
	return Report{
		Node:     node,
		Traffic:  h.traffic,
		Busiest:  merge(h.busiest),
		Refused:  merge(h.refused),
		Fullest:  merge(h.fullest),
		Refusals: h.refusals,
	}
}
