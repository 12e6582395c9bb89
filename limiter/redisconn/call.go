package redisconn

import (
	"crypto/sha1"
	"encoding/hex"
	"time"
)

// A Script is Lua that Redis runs.
type Script struct {
	name, source, sha string
	batched           bool
}

// NewScript returns a script that serves one call in each run, and returns a string. An [Observer] knows it by the
// given name.
func NewScript(name, source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{name: name, source: source, sha: hex.EncodeToString(sum[:])}
}

// NewBatchScript returns a script that serves all waiting calls in one run, which costs Redis far less than a run for
// each. On a [Options.Sharded] deployment a run serves calls with one hash tag.
//
// KEYS holds the keys of one call after the other, and ARGV their arguments. The script returns an array with a string
// for each call. A string that starts with a minus sign fails its call, with the rest as the error.
func NewBatchScript(name, source string) *Script {
	script := NewScript(name, source)
	script.batched = true
	return script
}

// A Call is one use of a script, and its outcome.
type Call struct {
	Script *Script
	Keys   []string // at least one, with a hash tag; all with the same if the client is Sharded
	Args   []string

	// Lane names whose call it is. When calls must queue, each lane gets the same share of Redis's time.
	Lane string

	// Work is about how long the call keeps Redis busy. A unit is as long as a script takes for a simple command,
	// 1 to 3 µs. Zero means 1.
	Work int

	// Since is when the caller began to wait, if that was for an earlier call.
	Since time.Time

	// RepeatMark is appended to the first argument when the client tries the call again after it may have run.
	RepeatMark string

	Reply string
	Err   error // an *Error
	Sent  bool  // with Err: the script may have run, or may yet

	waiter *waiter // while the call is queued or in flight
}

func (call *Call) work() int { return max(call.Work, 1) }
