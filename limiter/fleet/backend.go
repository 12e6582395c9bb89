package fleet

import (
	"context"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// A Backend holds the counters that nodes share, and the only clock that they share. Package
// redisstore has the one that keeps them in Redis. A backend keeps no [Call] after it has returned.
//
// For each key, node and slot a backend keeps a dedup record of the last call: its sequence number and
// whether its request was charged. So a call takes effect once however often it arrives, and a node
// that lost a reply can put the backend right without knowing what happened.
type Backend interface {
	// Take adds the calls' deltas, and then charges their request to all of them if all have room.
	// With an error there is no verdict, and the calls that were answered are not charged.
	Take(ctx context.Context, calls []*Call) (allowed bool, err error)

	// Confirm makes each call's effect final, whether or not it was seen before: its deltas are added
	// once, and its request is charged once if Admitted and refunded otherwise.
	Confirm(ctx context.Context, calls []*Call)

	// Heartbeat counts node among the namespace's live nodes for the next ttl.
	Heartbeat(ctx context.Context, namespace, node string, ttl time.Duration) (Membership, error)
}

// A Keeper is a backend that can put back what it has lost of Calendar periods and bans, from what nodes have seen.
type Keeper interface {
	// Audit answers calls that ask for nothing and carry nothing but their sightings.
	Audit(ctx context.Context, calls []*Call)

	// SyncJournal returns the journal of a call's key. It first repeats the entries of an earlier copy that
	// it has lost, once over all nodes.
	SyncJournal(ctx context.Context, c *Call, earlier Journal) (Journal, error)

	// Reconnects returns a number that grows when a server may have been restarted or replaced.
	Reconnects() int64

	// LastLift returns a text that changes whenever an operator lifts or replaces a running ban.
	LastLift(ctx context.Context) (string, error)
}

// A BanSighting is what a backend has reported of a key's ban. Times are Unix milliseconds, or 0 for none.
type BanSighting struct {
	Ends, Length int64 // of the running ban

	// An operator has ended the bans that began before LiftedAt. That matters until LiftExpires.
	LiftedAt, LiftExpires int64
}

// A Journal lists what operators have done to a key's grants. A node only keeps a copy.
type Journal = counter.Journal

// A Call is one node's message about one key, and the backend's answer.
type Call struct {
	Key  limiter.Key
	Node string
	Slot int   // no two unanswered calls of one key and node have the same
	Seq  int64 // grows with each call of a node

	// Since is a time on the backend's clock before which nothing that the call carries can have run, or 0. It goes
	// by the key's own server if that has answered before, and otherwise by another.
	Since time.Duration

	Counters    []Counter
	SeenBan     BanSighting // the node's latest; the backend puts back what it has lost of that
	BannedUntil int64       // the end of a ban that the node started by itself
	BanIfSpent  bool        // start a Ban if, with the deltas, a counter that is Settled has no room

	// Shares are the parts of the deltas that have receipts, whose IDs go into the dedup record. The backend
	// leaves out a share whose ID a call with Repeats has brought. With Repeats, it also leaves out one whose ID
	// is in any dedup record of the key.
	Shares  []Share
	Repeats bool

	// The request, which is checked in the counters that are Checked. See [limiter.Check].
	Cost     int64
	Partial  bool
	Free     bool
	Penalty  bool
	DryRun   bool
	Ban      time.Duration
	Member   uint32
	Name     string
	Admitted bool  // for Confirm: the node admitted the request by itself, at Cost,
	Stamp    int64 // at this time; or else when a call that lost its reply was made

	Sent     bool // the call may have reached the backend, now or earlier
	Rejected bool // the backend works, but could not run this call
	Answered bool // it ran, with the results below and in Counters

	Now    time.Duration // the backend's time since the Unix epoch
	Result counter.Result
	NewKey bool // the backend knew nothing of the key

	FoundBan    BanSighting
	BanRestored bool // SeenBan has put something back
}

// A Share is what the adjustment with a receipt's ID has added to the delta of one of a call's Counters. The
// shares of one ID stand together.
type Share struct {
	ID              uint64
	Counter         int
	Earlier, Latest int64
}

// A Counter is the part of a [Call] about one window. Times are Unix milliseconds.
type Counter struct {
	limiter.Window
	Calendar counter.Calendar
	Overage  int64
	Applies  bool // the settings above replace the stored ones; otherwise they serve only if none are stored

	Settled  bool // see Call.BanIfSpent
	Checked  bool
	Delta    counter.Delta
	NotifyAt string // a byte for each percentage

	State   counter.State // the answer
	Details counter.Details

	// For a Calendar window: the node's latest sighting, which the answer replaces, and what that put back.
	Seen     counter.Sighting
	Restored int64
	Withheld Withheld
	Follows  int64 // the stamp of the sighting that the node had when it made the call
}

// Withheld is a total that the backend keeps for one node to report: units that it has left out of a Calendar counter,
// since a count that was put back may include them already.
type Withheld struct {
	Began int64 // changes when the total starts afresh
	Units int64
}

// Answer appends the counters to s as the answer to c has them.
func (c *Call) Answer(s counter.Set) counter.Set {
	for i := range c.Counters {
		answer := &c.Counters[i]
		s = append(s, counter.Counter{Window: answer.Window})
		restored := &s[len(s)-1]
		restored.SetOverage(answer.Overage)
		restored.SetCalendar(answer.Calendar)
		c.restore(restored, i)
	}
	return s
}

// restore gives a counter the answer about the call's i-th.
func (c *Call) restore(view *counter.Counter, i int) {
	answer := &c.Counters[i]
	view.Restore(answer.State, answer.Details, c.Now.Milliseconds(), c.Cost)
	if answer.Seen.Stamp != 0 { // the answer goes by the stored limit, which the call may have left alone
		limit := view.Limit
		view.Limit = answer.Seen.Limit
		view.SetLimit(limit)
	}
}

// DedupLife returns how long the backend keeps the call's dedup record, at least. That is as long as
// the call can matter to a window, up to an hour.
func (c *Call) DedupLife() time.Duration {
	var longest time.Duration
	for i := range c.Counters {
		longest = max(longest, c.Counters[i].Size)
	}
	return dedupLife(longest)
}

const maxDedupLife = time.Hour

func dedupLife(longestWindow time.Duration) time.Duration {
	return min(max(2*longestWindow, 5*time.Second), maxDedupLife)
}

// Membership is the answer to a heartbeat.
type Membership struct {
	Nodes  int           // live nodes, this one included
	Joined time.Duration // the backend's time at which this node's unbroken run of heartbeats began
	Now    time.Duration // the backend's time

	LastBan int64 // changes when a key of the namespace is banned by hand
}
