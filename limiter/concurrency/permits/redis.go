package permits

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
)

// formatVersion is part of every key. Version 1, with each name percent-encoded:
//
//	PREFIX:permits1:{NAMESPACE:KIND:VALUE}:held    a sorted set: each permit that is out, by the end of its lease
//	PREFIX:permits1:{NAMESPACE:KIND:VALUE}:state   a hash of JSON: the rate's burst, and each node's last call
//	PREFIX:permits1:{NAMESPACE}:scale              the adaptive limit, as a fraction of the configured one
//	PREFIX:permits1:{NAMESPACE}:nodes              a sorted set: each node, by when it counts as gone
const formatVersion = "permits1"

var (
	//go:embed exchange.lua
	exchangeSource string
	exchangeScript = redisconn.NewScript("permits", exchangeSource)

	//go:embed agree.lua
	agreeSource string
	agreeScript = redisconn.NewScript("agree", agreeSource)
)

// Redis is where tables share their permits.
type Redis struct {
	client *redisconn.Client
	prefix string

	// maxBacklog is how long a request may wait for a place in a call, which is as long as a call may take.
	maxBacklog time.Duration
}

// NewRedis keeps permits in keys that start with prefix.
func NewRedis(client *redisconn.Client, prefix string) *Redis {
	opts := client.Options()
	return &Redis{client: client, prefix: opts.KeyPrefix(prefix, formatVersion), maxBacklog: opts.MaxWait()}
}

// An exchange is one node's call about one key. exchange.lua says what becomes of it.
type exchange struct {
	Node       string   `json:"node"`
	Sequence   uint64   `json:"sequence"`
	Concurrent int      `json:"concurrent"`
	Rate       float64  `json:"rate"`
	Release    []string `json:"release,omitempty"`
	Restore    []claim  `json:"restore,omitempty"`
	Renew      []claim  `json:"renew,omitempty"`
	Acquire    []claim  `json:"acquire,omitempty"`
}

// A claim is to one permit. Times are in milliseconds.
type claim struct {
	ID       string `json:"id"`
	Lease    int64  `json:"lease"`
	Priority int    `json:"priority"`
	Age      int64  `json:"age"`
	Waits    bool   `json:"waits"`
}

type answer struct {
	granted   int // how many of Acquire, from the first
	waiting   int // of the rest, those that other nodes will leave permits for
	exhausted Refusal
	known     bool // Redis remembered an earlier call of this node's
	sent      bool // with an error: the call may have run, or may yet
}

func (r *Redis) exchange(key limiter.Key, x *exchange) (answer, error) {
	tag := url.QueryEscape(key.Namespace) + ":" + url.QueryEscape(key.Kind) + ":" + url.QueryEscape(key.Value)
	name := r.prefix + "{" + tag + "}:"
	arg, err := json.Marshal(x)
	if err != nil {
		return answer{}, err
	}
	call := redisconn.Call{
		Script: exchangeScript,
		Keys:   []string{name + "held", name + "state"},
		Args:   []string{string(arg)},
	}
	r.client.Do(context.Background(), &call)
	a := answer{sent: call.Sent}
	if call.Err != nil {
		return a, call.Err
	}
	_, err = fmt.Sscan(call.Reply, &a.granted, &a.waiting, &a.exhausted, &a.known)
	return a, err
}

// An Agreement is what the nodes of a namespace have in common.
type Agreement struct {
	Scale float64 // of the limits
	Nodes int     // that have called Agree in the last ten seconds
}

// Agree counts this table among the namespace's nodes and proposes a scale for its limits, in place of
// the one last agreed. The proposal stands if no other node's came first, or if it cuts deeper. Nodes
// must agree: one that allowed more than the others would take every permit. The table must have a Redis.
func (t *Table) Agree(ctx context.Context, namespace string, last, proposed float64) (Agreement, error) {
	name := t.redis.prefix + "{" + url.QueryEscape(namespace) + "}:"
	call := redisconn.Call{
		Script: agreeScript,
		Keys:   []string{name + "scale", name + "nodes"},
		Args:   []string{t.node, strconv.FormatFloat(last, 'f', -1, 64), strconv.FormatFloat(proposed, 'f', -1, 64)},
	}
	t.redis.client.Do(ctx, &call)
	var a Agreement
	if call.Err != nil {
		return a, call.Err
	}
	_, err := fmt.Sscan(call.Reply, &a.Scale, &a.Nodes)
	return a, err
}
