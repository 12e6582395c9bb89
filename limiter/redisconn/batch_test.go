package redisconn_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

// sizes tells each call its key and how many calls its run had.
var sizes = redisconn.NewBatchScript("sizes", `
local replies = {}
for i, key in ipairs(KEYS) do replies[i] = key .. ' ' .. #KEYS end
return replies`)

// together sends a call for each key, all in one pipeline.
func (c *client) together(work int, keys ...string) []*redisconn.Call {
	calls := make([]*redisconn.Call, len(keys))
	for i, key := range keys {
		calls[i] = &redisconn.Call{Script: sizes, Keys: []string{key}, Work: work}
	}

	// They queue while the only sender is held up at the end of an earlier pipeline.
	var sent sync.WaitGroup
	c.record(func() {
		c.afterRoundTrip = func() {
			sent.Go(func() { c.Do(c.t.Context(), calls...) })
			for c.Waiting() < len(calls) {
				time.Sleep(time.Millisecond)
			}
		}
	})
	c.expectOK("{k}")
	sent.Wait()
	return calls
}

func outcomes(calls []*redisconn.Call) string {
	all := make([]string, len(calls))
	for i, call := range calls {
		all[i] = call.Reply
		if err, failed := errors.AsType[*redisconn.Error](call.Err); failed {
			all[i] = string(err.Cause)
		}
	}
	return strings.Join(all, ", ")
}

func TestWaitingCallsShareARunWhereTheyCan(t *testing.T) {
	t.Parallel()
	const apart, byTag = "{a}1 1, {b}1 1, {a}2 1", "{a}1 2, {b}1 1, {a}2 2"
	server := redistest.New(t, redistest.Options{Config: []string{"user app on >pw ~{k}* ~{a}* +@all"}}).Addr()
	for _, tc := range []struct {
		name string
		opts redisconn.Options
		work int
		want []string // each time that they are sent
	}{
		{name: "one server", opts: redisconn.Options{Addr: server}, want: []string{"{a}1 3, {b}1 3, {a}2 3"}},
		{name: "much work", opts: redisconn.Options{Addr: server}, work: 400, want: []string{apart}},
		{name: "a proxy", opts: redisconn.Options{Addr: server, Proxied: true}, want: []string{byTag}},
		{
			name: "a forbidden key",
			opts: redisconn.Options{Addr: server, Username: "app", Password: "pw"},
			want: []string{"{a}1 1, auth, {a}2 1"},
		},
		{
			name: "shards that the options do not tell of",
			opts: redisconn.Options{Addr: redistest.NewShardedEndpoint(t).Addr()},
			want: []string{apart, byTag},
		},
	} {
		tc.opts.PoolSize = 1
		c := connect(t, tc.opts, patient)
		c.expectOK("{k}")
		for _, want := range tc.want {
			if got := outcomes(c.together(tc.work, "{a}1", "{b}1", "{a}2")); got != want {
				t.Errorf("%s: got %q, want %q", tc.name, got, want)
			}
		}
		c.expectChanges()
	}
}

// With replies that take 20 ms and one call to a pipeline, the heavy lane has work for 4 s and time for 2.
func TestALaneWithTooMuchWorkIsBusyAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
	c := connect(t, redisconn.Options{Addr: proxy.Addr()}, 2*time.Second)
	c.expectOK("{k}")
	proxy.Delay(20 * time.Millisecond)

	heavy := make([]*redisconn.Call, 400)
	for i := range heavy {
		heavy[i] = &redisconn.Call{Script: echo, Keys: []string{"{k}"}, Args: []string{""}, Lane: "heavy", Work: 1e4}
	}
	var flood sync.WaitGroup
	flood.Go(func() { c.Do(t.Context(), heavy...) })
	eventually(t, "the calls queue", func() bool { return c.Waiting() > len(heavy)/2 })
	c.expectOK("{light}")
	if c.Waiting() == 0 {
		t.Error("the light call waited for all the heavy ones")
	}
	flood.Wait()

	tally := map[string]int{}
	for _, call := range heavy {
		tally[fmt.Sprint(outcomes([]*redisconn.Call{call}), " sent=", call.Sent)]++
	}
	if len(tally) != 2 || tally[" sent=true"] == 0 || tally["busy sent=false"] == 0 {
		t.Errorf("the heavy calls ended as %v", tally)
	}
	c.expectChanges()
}
