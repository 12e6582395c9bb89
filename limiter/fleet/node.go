// Package fleet holds one limit across many processes, called nodes, that share a [Backend].
//
// For each key a node keeps a view: the state that the backend last reported, plus what the node
// has charged since. The three ways to decide a request differ only in how far the view is trusted.
//
//   - Synchronous: not at all. Every request is checked in the backend, and the limit is exact.
//   - Batched: up to a credit. A node admits by its view while it holds fewer than
//     c = ⌊MaxOvershoot × limit / nodes⌋ admissions that the backend has not acknowledged, and asks
//     the backend otherwise. No node hides more than c from the others, so together they admit at
//     most limit × (1 + MaxOvershoot), plus c for each node that crashes.
//   - Fallback: wholly, because the backend cannot be reached. See [Fallback].
//
// Costs that are known only later add to these bounds. If each request costs at most x beyond its reserve,
// and at most f are between their Take and the arrival of their Adjust in the backend, a window passes its
// bound by at most f × x. Batching makes that (f + nodes) × x.
//
// A node also watches the Calendar periods and bans that it has seen, and puts back what a [Keeper] has lost of them.
//
// Whatever a node charges by itself reaches the backend at most once. What never does is reported to
// [Options.Uncounted].
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/internal/table"
	"rate-limiting-go/limiter/keytable"
)

// Options configure a Node.
type Options struct {
	Keys *keytable.Table  // by default a table of its own
	Now  func() time.Time // by default time.Now; its wall time matters only until the backend first answers

	// Uncounted, if set, is told of admitted hits that the backend's counts lack for good. It is called
	// with the key table locked, so it must be quick and use no store.
	Uncounted func(namespace string, reason Loss, hits int64)

	// Restored, if set, is told of units that the node has put back after the backend had lost them. OnEvent
	// hears of each threshold and ban. Both are called as Uncounted is.
	Restored func(namespace string, units int64)
	OnEvent  func(limiter.Event)
}

// A Node is one process's part in a fleet.
type Node struct {
	id        string
	backend   Backend
	keeper    Keeper // the backend, if it is one
	now       func() time.Time
	start     time.Time
	uncounted func(string, Loss, int64)
	restored  func(string, int64)
	onEvent   func(limiter.Event)

	ctx         context.Context // of the background work
	cancel      context.CancelFunc
	workers     sync.WaitGroup
	wake        chan struct{} // there is something due
	lingerTimer *time.Timer
	sharing     sync.Once
	watching    sync.Once
	auditing    sync.Mutex // held during audits, and taken before the lock of keys

	// The lock of keys guards the rest, and every entry, call and group.
	keys       table.Space[*entry]
	uncached   map[limiter.Key]*entry    // keys that found no room, for as long as they have something pending
	receipts   map[limiter.Key][]receipt // apart from the entries, which may be evicted sooner
	groups     map[groupKey]*group
	due        queue // entries to flush now
	lingering  queue // entries to flush when lingerTimer fires
	lingerSet  bool
	sharers    int           // nodes that use FallbackShare
	offset     time.Duration // the backend's clock minus elapsed, at the last reply
	rtt        time.Duration // of the last reply
	answeredAt time.Duration // when that came
	seq        int64
	answers    int64
	closed     bool

	watches  watchList
	withheld withheldList
	audits   group         // of the keys whose only call is an audit, which keeps no namespace in use
	sampleAt time.Duration // when to audit the next few

	answer       counter.Set // for describeAnswers to work in
	freeRequests freeList[request]
	freePending  freeList[pending]
	freeCalls    freeList[call]
}

// NewNode starts a node. It does no I/O until it is used. The caller closes it.
func NewNode(backend Backend, opts Options) *Node {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	n := &Node{
		id:          rand.Text()[:12],
		backend:     backend,
		now:         opts.Now,
		start:       opts.Now(),
		uncounted:   opts.Uncounted,
		restored:    opts.Restored,
		onEvent:     opts.OnEvent,
		wake:        make(chan struct{}, 1),
		lingerTimer: time.NewTimer(linger),
		keys:        table.NewSpace[*entry]((*table.Table)(opts.Keys)),
		uncached:    map[limiter.Key]*entry{},
		receipts:    map[limiter.Key][]receipt{},
		groups:      map[groupKey]*group{},
	}
	n.keeper, _ = backend.(Keeper)
	n.watches = watchList{byEntry: map[*entry]*watch{}, bans: map[*watch]BanSighting{}, wake: make(chan struct{}, 1)}
	n.lingerTimer.Stop()
	n.offset = time.Duration(n.start.UnixNano())
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.workers.Go(n.flushWhenDue)
	n.every(retryInterval, n.maintain)
	return n
}

// elapsed returns the node's monotonic time.
func (n *Node) elapsed() time.Duration { return n.now().Sub(n.start) }

// Store returns the node as a store that decides by the given policy. Stores of one node share
// their counters. The node allocates nothing for a decision on a key that it knows.
func (n *Node) Store(p Policy) limiter.Store {
	if p.Fallback == FallbackShare {
		n.sharing.Do(n.countSharers)
	}
	return &store{Node: n, policy: p}
}

// closePatience is how long Close waits for a backend that answers nothing.
const closePatience = 1500 * time.Millisecond

var errSilent = errors.New("it has answered nothing for 1.5 s")

// Close flushes for as long as the backend goes on answering, and stops the node. It gives up, with
// Flush's error, after 1.5 seconds without an answer or when ctx ends.
func (n *Node) Close(ctx context.Context) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	answers, answeredAt := int64(-1), time.Now()
	n.every(retryInterval, func() bool {
		n.keys.Lock()
		defer n.keys.Unlock()
		if n.answers != answers {
			answers = n.answers
			answeredAt = time.Now()
		} else if time.Since(answeredAt) >= closePatience {
			giveUp(errSilent)
		}
		return true
	})
	err := n.Flush(ctx)

	n.keys.Lock()
	first := !n.closed
	n.closed = true
	n.keys.Unlock()
	n.cancel()
	n.workers.Wait()

	n.keys.Lock()
	defer n.keys.Unlock()
	for _, g := range n.groups {
		if first {
			n.lose(g.namespace, LossAtClose, g.unsynced)
		}
	}
	return err
}
