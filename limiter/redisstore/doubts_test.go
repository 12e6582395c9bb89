package redisstore_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

// A cutOff backend gets no replies while it is cut. Its requests reach Redis if delivers is set.
type cutOff struct {
	fleet.Backend
	isCut, delivers atomic.Bool
	lost            atomic.Int64
}

// lose returns the copy of a call that reaches Redis, if any.
func (b *cutOff) lose(c *fleet.Call) []*fleet.Call {
	copied := *c
	copied.Counters = slices.Clone(c.Counters)
	c.Sent = true
	if !b.delivers.Swap(false) {
		return nil
	}
	return []*fleet.Call{&copied}
}

func (b *cutOff) Take(ctx context.Context, calls []*fleet.Call) (bool, error) {
	if !b.isCut.Load() {
		return b.Backend.Take(ctx, calls)
	}
	if copied := b.lose(calls[0]); copied != nil {
		_, _ = b.Backend.Take(ctx, copied) // the count shows a failure
	}
	b.lost.Add(1)
	return false, context.DeadlineExceeded
}

func (b *cutOff) Confirm(ctx context.Context, calls []*fleet.Call) {
	if !b.isCut.Load() {
		b.Backend.Confirm(ctx, calls)
		return
	}
	b.Backend.Confirm(ctx, b.lose(calls[0]))
	b.lost.Add(1)
}

// A doubtFixture has a client that had used 100 at the snapshot, and one more node, which is then cut off.
type doubtFixture struct {
	*crashFixture
	check  limiter.Check
	link   *cutOff
	unsure *fleet.Node
}

func newDoubtFixture(t *testing.T, delivers bool) *doubtFixture {
	day := limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Day, Limit: 1000}
	f := &doubtFixture{crashFixture: newCrashFixture(t), check: checkOf("a", day, quota)}
	f.link = &cutOff{Backend: f.backend}
	f.unsure = f.newNode(f.link)
	f.clock.Add(time.Second)
	f.ask(100, fleet.FallbackFail)
	f.snapshot()
	f.clock.Add(time.Second)
	f.link.isCut.Store(true)
	f.link.delivers.Store(delivers)
	return f
}

func (f *doubtFixture) ask(cost int64, fallback fleet.Fallback) {
	check := f.check
	check.Cost = cost
	store := f.unsure.Store(fleet.Policy{Fallback: fallback})
	_ = store.Take(f.Context(), []limiter.Check{check}, &limiter.Decision{}) // the count shows the verdict
}

func (f *doubtFixture) adjust(node *fleet.Node, units int64, receipt *limiter.Receipt) {
	f.must(node.Store(fleet.Policy{}).(limiter.OnceAdjuster).AdjustOnce(f.check, f.clock.Now(), units, receipt))
}

func (f *doubtFixture) adjustInVain(units int64) {
	f.adjust(f.unsure, units, nil)
	f.eventually(func() bool { return f.link.lost.Load() > 0 })
}

func (f *doubtFixture) resend() {
	f.link.isCut.Store(false)
	f.must(f.unsure.Flush(f.Context()))
}

// witness has a node charge 1, and returns a function that makes it put back what it has seen. Nothing else does.
func (f *doubtFixture) witness() (restore func()) {
	c := &fleet.Call{Key: f.check.Key, Node: "witness", Seq: 1, Cost: 1}
	for _, w := range f.check.Windows {
		c.Counters = append(c.Counters, fleet.Counter{Window: w, Checked: true, Applies: true})
	}
	_, err := f.backend.Take(f.Context(), []*fleet.Call{c})
	f.must(err)
	c.Seq, c.Cost = 2, 0
	return func() {
		f.backend.Audit(f.Context(), []*fleet.Call{c})
		f.add(&f.lost, c.Counters[0].Withheld.Units)
	}
}

func (f *doubtFixture) expect(used, uncounted int64) {
	f.Helper()
	u, err := f.backend.Usage(f.Context(), f.check.Key)
	f.must(err)
	if lost := f.add(&f.lost, 0); u.Windows[0].Used != used || u.Windows[1].Used != used || lost != uncounted {
		f.Errorf("got %d and %d with %d uncounted, want %d with %d",
			u.Windows[0].Used, u.Windows[1].Used, lost, used, uncounted)
	}
}

// An answer does not say whose calls its count includes, so a lost reply looks like a lost request. But one that came
// before a call was made cannot include it.
func TestACallThatIsSentAgainAfterACrashIsNeverCountedTwice(t *testing.T) {
	for name, c := range map[string]struct {
		call            func(*doubtFixture)
		exact, ifUnsure int64 // the counts with a lost reply, and with a lost request
	}{
		"admitted":  {func(f *doubtFixture) { f.ask(10, fleet.FallbackLocal) }, 111, 101},
		"refused":   {func(f *doubtFixture) { f.ask(10, fleet.FallbackFail) }, 101, 91},
		"late cost": {func(f *doubtFixture) { f.adjustInVain(10) }, 111, 101},
		"refund":    {func(f *doubtFixture) { f.adjustInVain(-10) }, 81, 91},
	} {
		for _, history := range []string{"lost reply", "lost request", "seen before"} {
			for _, restoresFirst := range []bool{true, false} {
				t.Run(fmt.Sprint(name, "/", history, "/restores first: ", restoresFirst), func(t *testing.T) {
					f := newDoubtFixture(t, history != "lost request")
					var restore func()
					if history == "seen before" {
						restore = f.witness()
						f.clock.Add(5 * time.Millisecond)
					}
					c.call(f)
					if restore == nil {
						restore = f.witness()
					}

					f.crash()
					if restoresFirst {
						restore()
					}
					f.resend()
					if !restoresFirst {
						restore()
					}
					switch {
					case history == "lost request":
						f.expect(c.ifUnsure, 10)
					case history == "lost reply":
						f.expect(c.exact, 10)
					case name == "refund":
						f.expect(91, 0)
					default:
						f.expect(c.exact, 0)
					}
				})
			}
		}
	}
}

func TestWithheldUnitsAreReportedOnceThoughThatAnswerIsLostToo(t *testing.T) {
	f := newDoubtFixture(t, true)
	f.ask(10, fleet.FallbackLocal)
	restore := f.witness()
	f.crash()
	restore()
	f.link.delivers.Store(true)
	f.eventually(func() bool { return !f.link.delivers.Load() })
	f.resend()
	f.ask(1, fleet.FallbackFail)
	f.expect(112, 10)
}

func TestARefundIsReportedIfTheSnapshotHasItsCallButNotThatItWasRefused(t *testing.T) {
	f := newDoubtFixture(t, true)
	f.ask(10, fleet.FallbackFail)
	f.snapshot()
	f.link.delivers.Store(true)
	f.eventually(func() bool { return f.window(f.check).Used == 100 })
	restore := f.witness()
	f.crash()
	restore()
	f.resend()
	f.expect(91, 10)
}

func TestARequestThatIsLostAfterARestoreIsCounted(t *testing.T) {
	f := newDoubtFixture(t, false)
	restore := f.witness()
	f.crash()
	restore()
	f.ask(10, fleet.FallbackLocal)
	f.resend()
	f.expect(111, 0)
}

func TestAReportThatIsRepeatedAfterACrashIsNotCountedTwice(t *testing.T) {
	for _, restoresFirst := range []bool{true, false} {
		f := newDoubtFixture(t, false)
		firstSent := f.clock.Now()
		dying := f.newNode(f.backend)
		f.adjust(dying, 10, &limiter.Receipt{ID: 7})
		f.must(dying.Close(t.Context()))
		restore := f.witness()

		f.crash()
		if restoresFirst {
			restore()
		}
		f.link.isCut.Store(false)
		f.adjust(f.unsure, 10, &limiter.Receipt{ID: 7, FirstSent: firstSent})
		f.resend()
		if !restoresFirst {
			restore()
		}
		f.expect(111, 10)
	}
}

// afterTrip observes a client, and runs once when it has ended a round trip.
type afterTrip struct{ run atomic.Pointer[func()] }

func (*afterTrip) Called(string, int)               {}
func (*afterTrip) Failed(string, *redisconn.Error)  {}
func (*afterTrip) Changed(string, *redisconn.Error) {}

func (a *afterTrip) RoundTrip(time.Duration) {
	if run := a.run.Swap(nil); run != nil {
		(*run)()
	}
}

func TestACallThatTheClientTriesAgainAfterACrashIsNotCountedTwice(t *testing.T) {
	f := newDoubtFixture(t, false)
	proxy := redistest.NewProxy(t, f.server)
	observer := &afterTrip{}
	client := redisconn.New(redisconn.Options{Addr: proxy.Addr(), ReadTimeout: 30 * time.Second}, observer)
	defer client.Close()
	f.unsure = f.newNode(redisstore.New(client, redisstore.Options{Now: f.clock.Now}))
	crash := func() {
		proxy.Lose(redistest.NoLoss)
		restore := f.witness()
		f.crash()
		restore()
	}
	observer.run.Store(&crash)
	proxy.Lose(redistest.HangUp)
	f.ask(10, fleet.FallbackFail)
	f.expect(111, 10)
}
