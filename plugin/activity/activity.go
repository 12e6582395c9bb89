// Package activity is what the servers tell operators through Redis: how each node is, who is busiest and
// most refused, and each threshold and ban.
//
// A server counts its requests in a [Recorder], and a [Publisher] posts a [Report] of them on the [Board] every
// few seconds. A report has a bounded size whatever the traffic, and no decision waits for one. Readers add the
// reports of all nodes up in an [Overview].
package activity

import (
	"strings"
	"time"

	"rate-limiting-go/limiter"
)

const (
	// Interval is the time between two reports of a node.
	Interval = 3 * time.Second

	// SilentAfter is how long a node may go without a report before it counts as down.
	SilentAfter = 10 * time.Second

	// TopSpan is the time that rankings cover.
	TopSpan = time.Minute

	// TrafficSpan is the time that traffic is kept for.
	TrafficSpan = 10 * time.Minute

	// MaxTop is the length of a node's rankings.
	MaxTop = 50

	// maxRefusals is how many recent refusals a node reports.
	maxRefusals = 100
)

// A Client is one identity in one namespace.
type Client struct {
	Namespace  string `json:"namespace"`
	Identifier string `json:"identifier" doc:"The kind of identity, such as consumer or ip."`
	Identity   string `json:"identity" doc:"As Redis has it. A header's or a parameter's value is hashed."`
}

// ClientOf returns whom a key counts.
func ClientOf(key limiter.Key) Client {
	return Client{Namespace: key.Namespace, Identifier: key.Kind, Identity: key.Value}
}

// Key returns the key of the client's counters under a rule, or with "" under the main limit.
func (c Client) Key(rule string) limiter.Key {
	return limiter.Key{Namespace: c.Namespace, Rule: rule, Kind: c.Identifier, Value: c.Identity}
}

// clone returns a copy that keeps no request's memory alive.
func (c Client) clone() Client {
	return Client{
		Namespace:  strings.Clone(c.Namespace),
		Identifier: strings.Clone(c.Identifier),
		Identity:   strings.Clone(c.Identity),
	}
}

// A Report is what one server has seen lately, under the limits that count in one Redis.
type Report struct {
	Node     Node      `json:"node"`
	Traffic  []Traffic `json:"traffic"` // one for each Interval, the latest last
	Busiest  []Rank    `json:"busiest"`
	Refused  []Rank    `json:"refused"`
	Fullest  []Rank    `json:"fullest"`
	Refusals []Refusal `json:"refusals"` // the latest first

	Seen time.Time `json:"-"` // when Redis got it
}

// A Node is a Kong node's plugin server.
type Node struct {
	Host     string    `json:"host"`
	Socket   string    `json:"socket" doc:"Tells the nodes of one host apart."`
	Release  string    `json:"release"`
	FrontEnd string    `json:"front_end" doc:"bridge or go-pdk. Empty until Kong has connected."`
	Started  time.Time `json:"started"`
	Stopped  bool      `json:"stopped"`
	IDs      IDs       `json:"ids" doc:"derived on a DB-less Kong, or else stored. Empty before any request."`

	UncountedHits     int64 `json:"uncounted_hits" doc:"Admitted hits that Redis lacks, since the server started."`
	UncheckedRequests int64 `json:"unchecked_requests" doc:"Requests and replies that never reached the server."`
	LostEvents        int64 `json:"lost_events" doc:"Thresholds and bans that came faster than Redis took them."`

	EventsProblem string `json:"events_problem,omitempty" doc:"Why Redis refuses the node's events, if it does."`
}

// IDs says where a Kong gets the ids of its consumers, routes and services.
type IDs string

// The sources of ids.
const (
	DerivedIDs IDs = "derived" // from their names, on a DB-less Kong
	StoredIDs  IDs = "stored"  // in its database, or its control plane's
)

// Traffic counts requests.
type Traffic struct {
	Admitted     int64 `json:"admitted,omitempty"`
	Refused      int64 `json:"refused,omitempty"`
	WithoutRedis int64 `json:"without_redis,omitempty"` // of both, those that were decided in an outage
}

func (t *Traffic) add(other Traffic) {
	t.Admitted += other.Admitted
	t.Refused += other.Refused
	t.WithoutRedis += other.WithoutRedis
}

// A Rank is a client's place in a ranking.
type Rank struct {
	Client
	Name string `json:"client" doc:"The identity, with a name in place of an id."`

	Count int64 `json:"count" doc:"The requests or refusals of the last minute or, by fullness, what is used."`

	// These are set only in the ranking by fullness.
	Rule   string `json:"rule,omitempty"`
	Window int64  `json:"window,omitempty" doc:"In seconds."`
	Limit  int64  `json:"limit,omitempty"`
}

// score orders a ranking.
func (r *Rank) score() float64 { return float64(r.Count) / float64(max(r.Limit, 1)) }

// The reasons for a [Refusal].
const (
	Limited     = "limited"
	Banned      = "banned"
	Forbidden   = "forbidden"   // for its identity or its body
	Unavailable = "unavailable" // Redis was, and the config is not fault-tolerant
)

// A Refusal stands for the requests of one client that one limit has refused for one reason.
type Refusal struct {
	Client
	Rule   string    `json:"rule"`
	Reason string    `json:"reason" enum:"limited,banned,forbidden,unavailable"`
	Count  int64     `json:"count" doc:"How many such refusals the sample holds."`
	Time   time.Time `json:"time" doc:"Of the one that the other fields describe, which is among the latest."`

	RequestID string `json:"request_id,omitempty"`
	Window    int64  `json:"window,omitempty" doc:"In seconds."`
	Limit     int64  `json:"limit"`
	Used      int64  `json:"used"`
}

func (r *Refusal) sameCause(other *Refusal) bool {
	return r.Client == other.Client && r.Rule == other.Rule && r.Reason == other.Reason
}
