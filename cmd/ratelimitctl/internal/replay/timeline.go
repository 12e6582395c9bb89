package replay

import (
	"container/heap"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
)

// An event is the next thing that is due for a request: its arrival, the end of a wait, or its reply.
type event struct {
	at, sequence int64    // Unix milliseconds, and the order within one
	visit        *visit   // nil when only the reply is left
	journey      *journey // nil until the request has arrived
}

// A journey is what has happened to a request so far.
type journey struct {
	held    *ratelimit.Request // while it waits
	clients []*client          // whom each check of the current visit charges
	tickets []ticket
	limited bool // some instance has counted it
	delayed bool
}

// A ticket is an instance's wish to hear of the reply.
type ticket struct {
	text    string
	visit   *visit
	clients []*client
}

// events are a heap, earliest first.
type events []event

func (h events) Len() int      { return len(h) }
func (h events) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h events) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].sequence < h[j].sequence
}
func (h *events) Push(e any) { *h = append(*h, e.(event)) }
func (h *events) Pop() any {
	last := &(*h)[len(*h)-1]
	e := *last
	*last = event{}
	*h = (*h)[:len(*h)-1]
	return e
}

// A timeline hands requests to their engines in the order of their start. It is also the engines' store.
type timeline struct {
	*memory.Store
	report *Report
	limits limits

	pending  events
	arrivals int // among pending
	added    int64
	now      int64
	settling []*client // of the ticket that an engine is taking back

	late     int // requests that were added after their time had passed
	fellBack int
	troubles troubles
}

func newTimeline(report *Report) *timeline {
	t := &timeline{report: report, limits: limits{}, troubles: troubles{}}
	t.Store = memory.New(memory.Options{Keys: keytable.New(math.MaxInt32), Now: t.clock})
	return t
}

func (t *timeline) clock() time.Time { return time.UnixMilli(t.now) }

func (t *timeline) add(at int64, v *visit) {
	if at < t.now {
		t.late++
	}
	t.added++
	t.arrivals++
	heap.Push(&t.pending, event{at: at, sequence: t.added, visit: v})
}

// run handles the earliest events, until only so many requests have yet to arrive. With -1 it handles all.
func (t *timeline) run(ctx context.Context, keep int) error {
	for t.arrivals > keep && len(t.pending) > 0 {
		e := heap.Pop(&t.pending).(event)
		t.now = max(t.now, e.at)
		if e.journey == nil {
			e.journey = &journey{}
			t.arrivals--
		}
		err := t.advance(ctx, e)
		if err != nil {
			return err
		}
	}
	return nil
}

// advance takes a request as far as it gets at the present time.
func (t *timeline) advance(ctx context.Context, e event) error {
	j := e.journey
	if e.visit == nil {
		return t.settle(j, nil)
	}
	for ; e.visit != nil; e.visit = e.visit.next {
		verdict, err := t.ask(ctx, j, e.visit)
		if err != nil {
			return err
		}
		if verdict.Wait > 0 {
			e.at = t.now + verdict.Wait.Milliseconds()
			heap.Push(&t.pending, e)
			return nil
		}
		status := verdict.Status // the verdict ends with the visit
		t.conclude(j, e.visit, verdict.Ticket)
		if status != 0 {
			return t.settle(j, facts.Map{facts.ReplyStatus: strconv.Itoa(status), facts.ReplySource: "exit"})
		}
	}

	if j.delayed {
		t.report.Delayed++
	} else if !j.limited {
		t.report.Unlimited++
	}
	if len(j.tickets) > 0 {
		e.at = t.now + int64(j.tickets[0].visit.took)
		heap.Push(&t.pending, e)
	}
	return nil
}

// ask returns the engine's next verdict on a visit.
func (t *timeline) ask(ctx context.Context, j *journey, v *visit) (*engine.Verdict, error) {
	if j.held != nil {
		return j.held.Resume(ctx, true), nil
	}
	r := v.plugin.engine.Begin(&source{visit: v}).(*ratelimit.Request)
	verdict, err := r.Decide(ctx)
	j.held = r
	j.clients = nil
	for _, failure := range r.Plan.Failures {
		t.troubles.addFailure(v, failure)
	}
	if err != nil || !r.Decided || r.Outcome == ratelimit.Usage {
		return verdict, err
	}
	if r.Plan.LacksConsumer() {
		t.fellBack++
	}
	for i := range r.Plan.Checks {
		c := t.limits.of(v.plugin, r, i).client(r, i, v)
		c.requests++
		c.measure(t.clock(), r.Plan.Checks[i].Units())
		j.clients = append(j.clients, c)
		j.limited = true
	}
	return verdict, nil
}

// conclude counts the outcome of a visit, and keeps its ticket if it has one.
func (t *timeline) conclude(j *journey, v *visit, text string) {
	r := j.held
	defer r.End()
	j.held = nil
	switch r.Outcome {
	case ratelimit.Limited:
		t.report.Refused++
		j.clients[r.Refuser.Check].refused++
	case ratelimit.Forbidden:
		t.report.Forbidden++
	case ratelimit.Delayed:
		j.delayed = true
	case ratelimit.Usage:
		t.report.Unlimited++
	}
	if r.Outcome == ratelimit.Allowed || r.Outcome == ratelimit.Delayed {
		countOverage(j.clients, &r.Decision)
	}
	if text != "" {
		j.tickets = append(j.tickets, ticket{text: text, visit: v, clients: j.clients})
	}
}

// countOverage counts an admitted request for each of its clients that is past its limit.
func countOverage(clients []*client, decision *limiter.Decision) {
	if len(clients) == 0 { // then nothing was decided
		return
	}
	for _, status := range decision.Windows {
		if status.Overage > 0 {
			clients[status.Check].overage++
		}
	}
}

// settle tells each engine that has asked for it how the request ended: by a refusal, or else as logged.
func (t *timeline) settle(j *journey, refusal facts.Map) error {
	for _, ticket := range j.tickets {
		t.settling = ticket.clients
		ending := &reply{source: source{visit: ticket.visit}, refusal: refusal}
		err := ticket.visit.plugin.engine.Finish(ticket.text, ending)
		if err != nil {
			return err
		}
		if ending.missing != "" {
			t.troubles.add(ticket.visit, trouble{lacks: ending.missing})
		}
	}
	return nil
}

// Adjust implements [limiter.Store]. It adds a late cost to the client's rates too.
func (t *timeline) Adjust(check limiter.Check, at time.Time, units int64) error {
	if i := slices.IndexFunc(t.settling, func(c *client) bool { return c.key() == check.Key }); i >= 0 {
		t.settling[i].measure(t.clock(), units)
	}
	return t.Store.Adjust(check, at, units)
}
