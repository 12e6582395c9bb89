package redisstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
)

// What lua/operator.lua does.
var (
	grant       = intent{script: operatorScript, name: "grant"}
	importNew   = intent{script: operatorScript, name: "import new", imports: true}
	importRaise = intent{script: operatorScript, name: "import raise", imports: true}
)

// callFor returns a call that reads the counters and the ban of a check. Its sequence number 0 counts
// as seen before, so it changes nothing.
func callFor(check *limiter.Check) *fleet.Call {
	c := &fleet.Call{Key: check.Key, Cost: check.Units(), Ban: check.Ban}
	for _, w := range check.Windows {
		c.Counters = append(c.Counters, fleet.Counter{Window: w, Calendar: counter.CalendarOf(check, w)})
	}
	return c
}

// answerOf returns the counters as the answer to c has them.
func answerOf(c *fleet.Call) counter.Set {
	counters := make(counter.Set, len(c.Counters))
	for i, answer := range c.Counters {
		counters[i].Window = answer.Window
		counters[i].SetCalendar(answer.Calendar)
		counters[i].Restore(answer.State, answer.Details, c.Now.Milliseconds(), c.Cost)
	}
	return counters
}

// describe writes to d whether counters have room for a check.
func describe(d *limiter.Decision, counters counter.Set, check *limiter.Check, now int64) {
	counter.Begin(d, false, limiter.Remote, now)
	counters.Describe(d, 0, check, now, counter.Result{})
	d.Allowed = d.RetryAfter == 0
}

// checkOf returns a check of all the stored counters of a key, by the limits and the calendar that were
// last applied to them.
func checkOf(key limiter.Key, counters counter.Set, windows []limiter.Window) limiter.Check {
	check := limiter.Check{Key: key, Windows: windows, Ban: limiter.Year}
	for i := range counters {
		check.Windows = append(check.Windows, counters[i].Window)
		if cal := counters[i].Calendar(); cal != (counter.Calendar{}) { // the longest has the billing day
			check.Zone, check.BillingDay = cal.Zone, cal.BillingDay
		}
	}
	return check
}

func (b *Backend) storedCheck(ctx context.Context, key limiter.Key) (limiter.Check, error) {
	fields, err := b.client.Redis().HGetAll(ctx, b.hashKey(key)).Result()
	return checkOf(key, decodeHash(fields, nil), nil), err
}

// Peek returns what a check's request would be told now, without using any quota.
func (b *Backend) Peek(ctx context.Context, check limiter.Check) (d limiter.Decision, err error) {
	if err := check.Validate(); err != nil {
		return d, err
	}
	c := callFor(&check)
	for i := range c.Counters {
		c.Counters[i].Applies = true
	}
	if _, err := b.takeAtOnce(ctx, time.Time{}, []*fleet.Call{c}); err != nil {
		return d, err
	}
	describe(&d, answerOf(c), &check, c.Now.Milliseconds())
	return d, nil
}

// Inspect is Peek for one more request to all of a key's counters, by the limits that were last applied
// to them. A key that has no counters gives a decision without windows.
func (b *Backend) Inspect(ctx context.Context, key limiter.Key) (limiter.Decision, error) {
	check, err := b.storedCheck(ctx, key)
	if len(check.Windows) == 0 {
		return limiter.Decision{Allowed: true, Source: limiter.Remote}, err
	}
	return b.Peek(ctx, check)
}

// Reset clears a key's counters, grants and ban, and returns what Inspect said just before. A batching
// node stops refusing the key within one sync interval; what it had not yet flushed is still added.
func (b *Backend) Reset(ctx context.Context, key limiter.Key) (limiter.Decision, error) {
	d, err := b.Inspect(ctx, key)
	if err != nil {
		return d, err
	}
	_, err = b.client.Redis().Pipelined(ctx, func(pipe redis.Pipeliner) error {
		fields := []string{banField} // the dedup records stay, so that nothing is charged again
		for _, s := range d.Windows {
			if s.Algorithm == limiter.SlidingLog {
				pipe.Del(ctx, string(b.appendLogKey(nil, key, s.Window)))
			}
			field := string(appendField(nil, s.Window))
			fields = append(fields, field, string(termsMark)+field)
		}
		pipe.HDel(ctx, b.hashKey(key), fields...)
		return nil
	})
	return d, err
}

// Grant adds n to the limit of each of a check's windows, until that window ends, and returns what Peek
// then says of the check. What is used stays as it is, and so does the limit that Inspect goes by. A
// batching node that refuses the key notices within one sync interval. A check without a Zone or
// BillingDay goes by those that were last applied to the key.
func (b *Backend) Grant(ctx context.Context, check limiter.Check, n int64) (d limiter.Decision, err error) {
	if err := check.Validate(); err != nil {
		return d, err
	}
	if n < 1 || n > limiter.MaxLimit {
		return d, fmt.Errorf("%w: a grant is from 1 to %d, not %d", limiter.ErrInvalid, int64(limiter.MaxLimit), n)
	}
	for _, w := range check.Windows {
		if !w.Algorithm.CanGrant() {
			return d, fmt.Errorf("%w: a grant lasts until its window ends, and a %v has no end", limiter.ErrInvalid, w.Algorithm)
		}
	}
	if check.Zone == nil && check.BillingDay == 0 {
		stored, err := b.storedCheck(ctx, check.Key)
		if err != nil {
			return d, err
		}
		check.Zone, check.BillingDay = stored.Zone, stored.BillingDay
	}

	c := callFor(&check)
	c.Node, c.Seq = rand.Text()[:12], 1
	m := b.newMessage(grant, appendNumbers(nil, n), c)
	defer m.free()
	if err := b.send(ctx, m); err != nil {
		return d, err
	}
	describe(&d, answerOf(c), &check, c.Now.Milliseconds())
	return d, nil
}

// An Import is a count that another limiter has made.
type Import struct {
	Check  limiter.Check // with the one window to charge
	Source string        // names the count and its period, as the other limiter's Redis key would
	At     time.Time     // a time in the window to charge; zero means now
	Total  int64         // what the source has counted so far

	// AtLeast raises the counter to Total and adds nothing on top, for a source that saw the same requests.
	AtLeast bool

	Added int64 // the result: what the counter was charged
}

// batchSize calls of an import or a scan go to Redis together.
const batchSize = 256

// Import charges each counter what its source has counted since that source was last imported, so
// running it again adds only what is new. After an error, some imports may have been made.
func (b *Backend) Import(ctx context.Context, imports []Import) error {
	for batch := range slices.Chunk(imports, batchSize) {
		sent := make([]*message, len(batch))
		for i := range batch {
			in := &batch[i]
			if err := in.Check.Validate(); err != nil {
				return err
			}
			if len(in.Check.Windows) != 1 {
				return fmt.Errorf("%w: an import has one window, not %d", limiter.ErrInvalid, len(in.Check.Windows))
			}
			c := callFor(&in.Check)
			c.Node, c.Seq = limiter.Digest(string(appendField(nil, in.Check.Windows[0]))+" "+in.Source), min(max(in.Total, 0), 1<<52)
			if !in.At.IsZero() {
				c.Stamp = in.At.UnixMilli()
			}
			what := importNew
			if in.AtLeast {
				what = importRaise
			}
			sent[i] = b.newMessage(what, nil, c)
		}
		err := b.send(ctx, sent...)
		for i, m := range sent {
			batch[i].Added = m.results.number()
			m.free()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
