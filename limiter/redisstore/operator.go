package redisstore

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
)

var _ limiter.Admin = (*Backend)(nil)

// What lua/operator.lua does.
var (
	amend       = intent{script: operatorScript, name: "amend"}
	revoke      = intent{script: operatorScript, name: "revoke"}
	reset       = intent{script: operatorScript, name: "reset"}
	ban         = intent{script: operatorScript, name: "ban"}
	importNew   = intent{script: operatorScript, name: "import new", imports: true}
	importRaise = intent{script: operatorScript, name: "import raise", imports: true}
)

// An edit is a change to a key's grants that was worked out from a reading of the key.
type edit struct {
	intent   intent
	counters counter.Set     // as they were read, with any that the edit adds
	journal  counter.Journal // with the edit in it
	amounts  []amounts       // for each counter
	converts bool            // a day that was stored as a Fixed one becomes a Calendar one, to keep a grant
	name     string          // for a counter that is new
}

// amounts are what an edit adds to the grants of a counter's current window, and of the one before.
type amounts struct{ grant, kept, previousGrant, previousKept int64 }

// A planner works out an edit from a reading of a key at the given time. It returns nil for none.
type planner func(stored *storedKey, journal counter.Journal, now int64) (*edit, error)

// edit reads a key, plans an edit and makes it. The script refuses an edit if the journal has changed since the
// reading, or a window has ended; then it is planned anew. Requests do not get in its way, since the script adds
// to the grants as they are by then. It returns the units that a revocation took back.
func (b *Backend) edit(ctx context.Context, key limiter.Key, plan planner) (units int64, err error) {
	for {
		stored, now, err := b.readKey(ctx, key)
		if err != nil {
			return 0, err
		}
		journal, err := stored.journal()
		if err != nil {
			return 0, err
		}
		e, err := plan(stored, journal, now)
		if e == nil || err != nil {
			return 0, err
		}
		results, err := b.operate(ctx, e.intent, e.call(key), e.operands(stored.journalText))
		if made := results.flag(); made || err != nil {
			return results.number(), err
		}
	}
}

func (b *Backend) operate(ctx context.Context, what intent, c *fleet.Call, operands []byte) (reader, error) {
	m := b.newMessage(what, operands, c)
	defer m.free()
	err := b.send(ctx, m)
	return m.results, err
}

func (e *edit) call(key limiter.Key) *fleet.Call {
	c := &fleet.Call{Key: key, Name: e.name}
	for i := range e.counters {
		stored := &e.counters[i]
		c.Counters = append(c.Counters, fleet.Counter{
			Window:   stored.Window,
			Calendar: stored.Calendar(),
			Overage:  stored.Overage(),
			Applies:  e.converts && stored.Algorithm == limiter.Calendar && stored.Size == limiter.Day,
		})
	}
	return c
}

func (e *edit) operands(oldJournal string) (operands []byte) {
	var newJournal []byte
	if len(e.journal) > 0 {
		newJournal, _ = json.Marshal(e.journal) // it holds only strings and numbers
	}
	validUntil := int64(math.MaxInt64 >> 12)
	for i := range e.counters {
		if e.counters[i].Algorithm.CanGrant() {
			validUntil = min(validUntil, e.counters[i].ResetsAt())
		}
	}
	operands = appendNumbers(operands, validUntil)
	for _, text := range []string{oldJournal, string(newJournal)} {
		operands = binary.BigEndian.AppendUint32(operands, uint32(len(text)))
		operands = append(operands, text...)
	}
	for _, a := range e.amounts {
		operands = appendNumbers(operands, a.grant, a.kept, a.previousGrant, a.previousKept)
	}
	return operands
}

// editFor returns the edit that makes a new entry, in those of the key's counters that it changes.
func editFor(what intent, entry *counter.Entry, counters counter.Set, journal counter.Journal) (*edit, error) {
	journal, err := journal.With(*entry, counters)
	e := &edit{intent: what, journal: journal}
	for _, c := range counters {
		change := entry.ChangeTo(c.Window)
		if change != (counter.Change{}) || c.Algorithm == limiter.Calendar { // whose nodes must hear of the entry
			e.counters = append(e.counters, c)
			e.amounts = append(e.amounts, amounts{grant: change.Grant, kept: change.Kept})
		}
	}
	return e, err
}

// AddGrant implements [limiter.Admin].
func (b *Backend) AddGrant(ctx context.Context, check limiter.Check, g limiter.Grant) (added bool, err error) {
	grant, err := counter.NewGrant(&check, g)
	if err != nil {
		return false, err
	}
	_, err = b.edit(ctx, check.Key, func(stored *storedKey, journal counter.Journal, now int64) (*edit, error) {
		known, err := journal.Has(&grant)
		added = !known
		if known {
			return nil, err
		}
		grant.At = now
		stored.counters.OpenUnchanged(&check, now)
		first := &stored.counters[stored.counters.Index(check.Windows[0])]
		converts := g.Keep && first.Algorithm == limiter.Fixed
		if converts {
			first.Algorithm = limiter.Calendar
		}
		e, err := editFor(amend, &grant, stored.counters, journal)
		e.name = counter.NameOf(&check)
		e.converts = converts
		return e, err
	})
	return added && err == nil, err
}

// Grant is AddGrant for n units that end with their windows. It returns what Peek then says of the check.
func (b *Backend) Grant(ctx context.Context, check limiter.Check, n int64) (limiter.Decision, error) {
	if _, err := b.AddGrant(ctx, check, limiter.Grant{Units: n}); err != nil {
		return limiter.Decision{}, err
	}
	return b.Peek(ctx, check)
}

// Revoke implements [limiter.Admin].
func (b *Backend) Revoke(ctx context.Context, key limiter.Key, id string) (int64, error) {
	return b.edit(ctx, key, func(stored *storedKey, journal counter.Journal, now int64) (*edit, error) {
		revocation, isNew, err := journal.Revocation(id, stored.counters, now)
		if !isNew {
			return nil, err
		}
		return editFor(revoke, &revocation, stored.counters, journal)
	})
}

// Reset implements [limiter.Admin]. What a batching node has not yet flushed is still added.
func (b *Backend) Reset(ctx context.Context, key limiter.Key) (limiter.Decision, error) {
	return b.ResetWindows(ctx, key, nil)
}

// ResetWindows is Reset for the counters of some windows, or of all for nil. Their limits do not matter.
func (b *Backend) ResetWindows(
	ctx context.Context,
	key limiter.Key,
	windows []limiter.Window,
) (limiter.Decision, error) {
	var before limiter.Decision
	var wasBanned bool
	_, err := b.edit(ctx, key, func(stored *storedKey, journal counter.Journal, now int64) (*edit, error) {
		chosen := slices.DeleteFunc(stored.counters, func(c counter.Counter) bool {
			return windows != nil && !slices.ContainsFunc(windows, c.SameCounter)
		})
		before = chosen.Inspect(limiter.Remote, now)
		wasBanned = stored.bannedUntil > now
		if len(chosen) == 0 && !wasBanned {
			return nil, nil
		}
		if clearing := chosen.Clearing(now); len(clearing.Changes) > 0 {
			journal = append(journal, clearing)
		}
		return &edit{intent: reset, counters: chosen, journal: journal, amounts: make([]amounts, len(chosen))}, nil
	})
	if wasBanned && err == nil {
		err = b.giveNotice(ctx, b.liftsKey())
	}
	return before, err
}

// Ban implements [limiter.Admin].
func (b *Backend) Ban(ctx context.Context, key limiter.Key, length time.Duration) (time.Time, error) {
	if err := counter.CheckBan(length); err != nil {
		return time.Time{}, err
	}
	c := &fleet.Call{Key: key}
	if _, err := b.setBan(ctx, c, length); err != nil {
		return time.Time{}, err
	}
	// Batching nodes read this with each heartbeat, and stop trusting their views when it changes.
	return time.UnixMilli(c.FoundBan.Ends), b.giveNotice(ctx, b.bansKey(key.Namespace))
}

// Unban implements [limiter.Admin].
func (b *Backend) Unban(ctx context.Context, key limiter.Key) (bool, error) {
	return b.setBan(ctx, &fleet.Call{Key: key}, 0)
}

// setBan replaces the ban of a call's key, with none for a length of 0. It reports whether there was one.
func (b *Backend) setBan(ctx context.Context, c *fleet.Call, length time.Duration) (wasBanned bool, err error) {
	results, err := b.operate(ctx, ban, c, appendNumbers(nil, length.Milliseconds()))
	wasBanned = results.flag()
	if wasBanned {
		err = b.giveNotice(ctx, b.liftsKey())
	}
	return wasBanned, err
}

// giveNotice changes a key that nodes keep an eye on.
func (b *Backend) giveNotice(ctx context.Context, notice string) error {
	_, err := b.client.Redis().Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.HSet(ctx, notice, "at", time.Now().UnixMicro())
		pipe.PExpire(ctx, notice, limiter.Day)
		return nil
	})
	return err
}
