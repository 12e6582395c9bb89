package activity

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// An Overview adds up the reports of all nodes. The zero value has none.
type Overview struct {
	now     time.Time // by Redis's clock
	reports []Report  // the latest first
}

func (o *Overview) add(r Report) {
	place, _ := slices.BinarySearchFunc(o.reports, r, func(a, b Report) int { return b.Seen.Compare(a.Seen) })
	o.reports = slices.Insert(o.reports, place, r)
}

// Add takes in the reports of another Redis, whose clock may differ.
func (o *Overview) Add(other *Overview) {
	o.now = cmp.Or(o.now, other.now)
	for _, r := range other.reports {
		r.Seen = r.Seen.Add(o.now.Sub(other.now))
		o.add(r)
	}
}

// A State says whether a node is working.
type State string

// The states.
const (
	Up       State = "up"
	Degraded State = "degraded" // in the last minute, it has decided requests without Redis
	Stopped  State = "stopped"
	Silent   State = "silent" // it has died, or cannot reach Redis
)

// A NodeStatus is a node as its latest server last reported it.
type NodeStatus struct {
	Node
	State        State     `json:"state" enum:"up,degraded,stopped,silent"`
	LastSeen     time.Time `json:"last_seen"`
	SilentFor    int64     `json:"silent_for" doc:"Seconds since last_seen."`
	Requests     int64     `json:"requests" doc:"In the last minute."`
	WithoutRedis int64     `json:"without_redis" doc:"Of those, the ones that it decided while Redis was unavailable."`
}

// Nodes returns each node that has reported lately, by host.
func (o *Overview) Nodes() []NodeStatus {
	nodes := []NodeStatus{}
	for _, r := range o.reports {
		i := slices.IndexFunc(nodes, func(n NodeStatus) bool {
			return n.Host == r.Node.Host && n.Socket == r.Node.Socket
		})
		if i < 0 {
			i = len(nodes)
			nodes = append(nodes, NodeStatus{})
		}
		nodes[i].include(r, o.now)
	}
	for i := range nodes {
		nodes[i].State = nodes[i].state(o.now)
	}
	slices.SortFunc(nodes, func(a, b NodeStatus) int {
		return cmp.Or(strings.Compare(a.Host, b.Host), strings.Compare(a.Socket, b.Socket))
	})
	return nodes
}

// include takes in one of a node's reports. It has several if it uses several Redis servers, or was restarted.
func (n *NodeStatus) include(r Report, now time.Time) {
	switch {
	case r.Node.Started.After(n.Started):
		n.Node = r.Node
		n.LastSeen = r.Seen
		n.SilentFor = int64(now.Sub(r.Seen) / time.Second)
	case r.Node.Started.Equal(n.Started):
		n.LostEvents += r.Node.LostEvents
		n.EventsProblem = cmp.Or(n.EventsProblem, r.Node.EventsProblem)
	}
	for i, t := range r.Traffic {
		if now.Sub(r.endOf(i)) < TopSpan {
			n.Requests += t.Admitted + t.Refused
			n.WithoutRedis += t.WithoutRedis
		}
	}
}

func (n *NodeStatus) state(now time.Time) State {
	switch {
	case n.Stopped:
		return Stopped
	case now.Sub(n.LastSeen) > SilentAfter:
		return Silent
	case n.WithoutRedis > 0:
		return Degraded
	}
	return Up
}

// endOf returns when one of the report's intervals of traffic ended.
func (r *Report) endOf(interval int) time.Time {
	return r.Seen.Add(-time.Duration(len(r.Traffic)-1-interval) * Interval)
}

// A Point is the traffic of all nodes in one [Interval].
type Point struct {
	Time     time.Time `json:"time"`
	Admitted int64     `json:"admitted"`
	Refused  int64     `json:"refused"`
}

// Traffic returns the intervals since the oldest that any node has reported, up to the last that all have.
func (o *Overview) Traffic() []Point {
	sums := map[time.Time]Traffic{}
	first := o.now
	for _, r := range o.reports {
		for i, t := range r.Traffic {
			start := r.endOf(i).Truncate(Interval)
			sum := sums[start]
			sum.add(t)
			sums[start] = sum
			if start.Before(first) && o.now.Sub(start) <= TrafficSpan {
				first = start
			}
		}
	}
	points := []Point{}
	for start := first; o.now.Sub(start) > Interval+time.Second; start = start.Add(Interval) {
		points = append(points, Point{Time: start, Admitted: sums[start].Admitted, Refused: sums[start].Refused})
	}
	return points
}

// An Order is what clients are ranked by.
type Order string

// The orders.
const (
	ByRate     Order = "rate"
	ByRefusals Order = "refusals"
	ByFullness Order = "fullness"
)

// Orders lists them all.
var Orders = []Order{ByRate, ByRefusals, ByFullness}

// Top returns up to [MaxTop] clients of the last minute, the highest first.
func (o *Overview) Top(by Order) []Rank {
	var lists [][]Rank
	for _, r := range o.reports {
		if o.now.Sub(r.Seen) < TopSpan {
			lists = append(lists, map[Order][]Rank{ByRate: r.Busiest, ByRefusals: r.Refused, ByFullness: r.Fullest}[by])
		}
	}
	return merge(lists)
}

// Refusals returns the recent refusals that concern some clients, the latest first.
func (o *Overview) Refusals(concerns func(Refusal) bool) []Refusal {
	var all []Refusal
	for _, r := range o.reports {
		for _, refusal := range r.Refusals {
			if concerns(refusal) {
				all = append(all, refusal)
			}
		}
	}
	slices.SortFunc(all, func(a, b Refusal) int { return a.Time.Compare(b.Time) })
	var merged history
	for _, refusal := range all {
		merged.addRefusal(refusal)
	}
	return append([]Refusal{}, merged.refusals...)
}
