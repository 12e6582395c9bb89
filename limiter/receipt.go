package limiter

import (
	"sync/atomic"
	"time"
)

// A Receipt names a report of a request's real cost. Whoever sends such a report to a process, and gets no
// answer, cannot know whether it was charged, and sends it to another. With a receipt it is charged once.
//
// Redis keeps the ID beside the counters until the receipt is acknowledged, but for no longer than a dedup
// record: twice the longest window, from 5 seconds to an hour. A report that is sent again after that is
// dropped as unconfirmed.
type Receipt struct {
	ID        uint64    // random, and the same each time that the report is sent
	FirstSent time.Time // zero unless the report has been sent before

	acknowledged atomic.Bool
	unsent       atomic.Int32 // the adjustments that are held; -1 once answer is due
	answer       func()
}

// WhenSent calls answer once the receipt's adjustments have gone to Redis, so that none is lost with this
// process if the sender waits for it. It does not wait for a batch's interval, or for the end of an outage.
// Call it at most once, after the last adjustment. answer must be quick, and use no store.
func (r *Receipt) WhenSent(answer func()) {
	r.answer = answer
	r.Release()
}

// Hold is for a [OnceAdjuster], which makes [Receipt.WhenSent] wait with it.
func (r *Receipt) Hold() { r.unsent.Add(1) }

// Release ends a Hold.
func (r *Receipt) Release() {
	if r.unsent.Add(-1) < 0 {
		r.answer()
	}
}

// Acknowledge notes that the sender has had its answer, and so will not send the report again.
func (r *Receipt) Acknowledge() { r.acknowledged.Store(true) }

// Acknowledged reports whether Acknowledge has been called.
func (r *Receipt) Acknowledged() bool { return r.acknowledged.Load() }

// A OnceAdjuster is a [Store] whose counters outlive its process.
type OnceAdjuster interface {
	// AdjustOnce is [Store.Adjust], unless another process makes the adjustment with the same receipt. One
	// process must not be given a receipt's ID twice for one key.
	AdjustOnce(check Check, at time.Time, units int64, receipt *Receipt) error
}
