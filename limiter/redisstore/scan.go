package redisstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

// EachPrimary calls visit for each server that holds a part of the client's keys, all at once.
func EachPrimary(ctx context.Context, client *redisconn.Client, visit func(context.Context, *redis.Client) error) error {
	if cluster, ok := client.Redis().(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, visit)
	}
	return visit(ctx, client.Redis().(*redis.Client))
}

// pageSize keys are asked for at once, which keeps Redis for about a millisecond.
const pageSize = 1000

var (
	globSpecial = regexp.MustCompile(`[\\*?\[\]]`)
	unescaped   = regexp.MustCompile(`[A-Za-z0-9._~-]+`) // what percent-encoding leaves alone
)

// A page is some keys of one server, and their names in Redis.
type page struct {
	keys  []limiter.Key
	names []string
}

// eachPage calls visit with every key whose name matches a pattern after the prefix, once. It scans each
// primary, so it does not work through a proxy. visit is called concurrently, so that Redis works on one
// page while this process works on another.
func (b *Backend) eachPage(ctx context.Context, pattern string, visit func(context.Context, page) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	pattern = globSpecial.ReplaceAllString(b.prefix, `\$0`) + pattern
	seen := seenKeys{seed: maphash.MakeSeed(), hashes: map[[8]byte]struct{}{}}

	err := EachPrimary(ctx, b.client, func(ctx context.Context, server *redis.Client) error {
		var visits errgroup.Group
		visits.SetLimit(2)
		for cursor, more := uint64(0), true; more && ctx.Err() == nil; more = cursor != 0 {
			names, next, err := server.Scan(ctx, cursor, pattern, pageSize).Result()
			if cursor = next; err != nil {
				fail(err)
				break
			}
			visits.Go(func() error {
				if err := visit(ctx, b.pageOf(seen.onlyNew(names))); err != nil {
					fail(err)
				}
				return nil
			})
		}
		return visits.Wait()
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (b *Backend) pageOf(names []string) page {
	p := page{make([]limiter.Key, 0, len(names)), names[:0]}
	for _, name := range names {
		if key, ok := b.parseHashKey(name); ok {
			p.keys, p.names = append(p.keys, key), append(p.names, name)
		}
	}
	return p
}

// seenKeys remembers the names that SCAN has returned, since it may repeat one.
type seenKeys struct {
	mu     sync.Mutex
	seed   maphash.Seed
	hashes map[[8]byte]struct{} // which takes half the memory of a map by uint64
}

func (s *seenKeys) onlyNew(names []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(names, func(name string) bool {
		var hash [8]byte
		binary.BigEndian.PutUint64(hash[:], maphash.String(s.seed, name))
		_, again := s.hashes[hash]
		s.hashes[hash] = struct{}{}
		return again
	})
}

// Search returns, in no set order, every key whose Value holds text, as it is or percent-encoded,
// and perhaps some others. It does not work through a proxy.
func (b *Backend) Search(ctx context.Context, text string) (found []limiter.Key, err error) {
	longest := slices.MaxFunc(append(unescaped.FindAllString(text, -1), ""), func(a, b string) int { return len(a) - len(b) })
	var mu sync.Mutex
	err = b.eachPage(ctx, "{*"+longest+"*}:*", func(_ context.Context, p page) error {
		mu.Lock()
		defer mu.Unlock()
		found = append(found, p.keys...)
		return nil
	})
	return found, err
}

// ScanOptions narrow a scan, and follow it.
type ScanOptions struct {
	Namespace string // empty for all

	// Progress, if set, is told after each page of keys how many have been visited, and how many Redis
	// held at the start. Those include keys that are no counters, or of other namespaces.
	Progress func(seen, total int64)
}

// A Usage is what one key has used.
type Usage struct {
	Key     limiter.Key
	Windows []WindowUsage // shortest first
}

// A WindowUsage is what Inspect says of one window, with the counts of its last two periods. A log or a
// bucket has no periods, so they are zero. So is Previous for a Fixed window, whose key may have expired
// with it.
type WindowUsage struct {
	limiter.Status
	Current, Previous Period
}

// A Period is one window of time. Its Limit is the one that was last applied to the counter, plus the
// period's grants.
type Period struct {
	Start, End  time.Time
	Used, Limit int64
}

// Scan calls visit once for each key that has counters, in no set order and never concurrently. The
// Usage is valid only during the call. An error from visit ends the scan.
//
// It reads a thousand keys at a time, and keeps about 20 bytes for each key that it has seen. It does
// not work through a proxy.
func (b *Backend) Scan(ctx context.Context, opts ScanOptions, visit func(*Usage) error) error {
	pattern := "{*}:*"
	if opts.Namespace != "" {
		pattern = "{*}:" + url.QueryEscape(opts.Namespace) + ":*"
	}
	s := scanner{Backend: b, opts: opts, visit: visit}
	if opts.Progress != nil {
		s.total = b.countKeys(ctx)
	}
	return b.eachPage(ctx, pattern, s.readPage)
}

// countKeys returns how many keys the database holds, leaving out any server that will not say.
func (b *Backend) countKeys(ctx context.Context) int64 {
	var total atomic.Int64
	_ = EachPrimary(ctx, b.client, func(ctx context.Context, server *redis.Client) error {
		var keys int64
		line := server.InfoMap(ctx, "keyspace").Item("Keyspace", fmt.Sprint("db", server.Options().DB))
		_, err := fmt.Sscanf(line, "keys=%d", &keys)
		total.Add(keys)
		return err
	})
	return total.Load()
}

type scanner struct {
	*Backend
	opts  ScanOptions
	visit func(*Usage) error

	mu          sync.Mutex
	seen, total int64
	failure     error // of visit
	usage       Usage
	decision    limiter.Decision
}

func (s *scanner) readPage(ctx context.Context, p page) error {
	pipe := s.client.Redis().Pipeline() // on a Cluster it follows a key that has moved
	hashes := make([]*redis.MapStringStringCmd, len(p.names))
	for i, name := range p.names {
		hashes[i] = pipe.HGetAll(ctx, name)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	now, err := s.redisTime(ctx)
	if err != nil {
		return err
	}

	counters := make([]counter.Set, len(hashes))
	var logs []*fleet.Call // only the script can count a log
	var withLog []int
	for i, hash := range hashes {
		if err := hash.Err(); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return err
		}
		counters[i] = decodeHash(hash.Val(), nil)
		if slices.ContainsFunc(counters[i], func(c counter.Counter) bool { return c.Algorithm == limiter.SlidingLog }) {
			check := checkOf(p.keys[i], counters[i], nil)
			logs, withLog = append(logs, callFor(&check)), append(withLog, i)
		}
	}
	for start := 0; start < len(logs); start += batchSize {
		batch := logs[start:min(start+batchSize, len(logs))]
		if err := s.peekEach(ctx, batch); err != nil {
			return err
		}
		for i, c := range batch {
			counters[withLog[start+i]] = answerOf(c)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(counters) && s.failure == nil; i++ {
		if len(counters[i]) > 0 {
			s.failure = s.visit(s.usageOf(p.keys[i], counters[i], now))
		}
	}
	if s.seen += int64(len(counters)); s.opts.Progress != nil {
		s.opts.Progress(s.seen, max(s.total, s.seen))
	}
	return s.failure
}

func (b *Backend) peekEach(ctx context.Context, calls []*fleet.Call) error {
	sent := make([]*message, len(calls))
	for i := range sent {
		sent[i] = b.newMessage(take, nil, calls[i])
		defer sent[i].free()
	}
	return b.send(ctx, sent...)
}

func (b *Backend) redisTime(ctx context.Context) (int64, error) {
	if b.now != nil {
		return b.now().UnixMilli(), nil
	}
	now, err := b.client.Redis().Time(ctx).Result()
	return now.UnixMilli(), err
}

func (s *scanner) usageOf(key limiter.Key, counters counter.Set, now int64) *Usage {
	for i := range counters {
		counters[i].Advance(now)
	}
	check := checkOf(key, counters, make([]limiter.Window, 0, 4))
	describe(&s.decision, counters, &check, now)
	s.usage = Usage{key, s.usage.Windows[:0]}
	for i, status := range s.decision.Windows {
		w := WindowUsage{Status: status}
		if c := &counters[i]; c.Algorithm.CanGrant() {
			w.Current = Period{time.UnixMilli(c.At), time.UnixMilli(c.ResetsAt()), c.Count, status.Limit}
			if c.Algorithm != limiter.Fixed {
				before, _ := c.Calendar().Bounds(c.Window, c.At-1)
				w.Previous = Period{time.UnixMilli(before), w.Current.Start, c.Previous, c.Limit + c.Details().PreviousGrant}
			}
		}
		s.usage.Windows = append(s.usage.Windows, w)
	}
	return &s.usage
}
