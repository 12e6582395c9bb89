package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
)

// ErrNoScan is wrapped by the error of a scan that a proxy has refused.
var ErrNoScan = errors.New("the proxy in front of Redis did not answer SCAN")

// EachPrimary calls visit for each server that holds a part of the client's keys, all at once.
func EachPrimary(
	ctx context.Context,
	client *redisconn.Client,
	visit func(context.Context, *redis.Client) error,
) error {
	if cluster, ok := client.Redis().(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, visit)
	}
	return visit(ctx, client.Redis().(*redis.Client))
}

// ScanOptions narrow a scan, and follow it.
type ScanOptions struct {
	Namespace string // empty for all
	Banned    bool   // only the keys that are banned

	// At, if set, leaves out of each History the periods that are more than a month away from it.
	At time.Time

	// Progress, if set, is told after each page of keys how many have been visited, and how many Redis
	// held at the start. Those include keys that are no counters, or of other namespaces.
	Progress func(seen, total int64)
}

func (o *ScanOptions) pattern() string {
	if o.Namespace == "" {
		return "{*"
	}
	return "{*}:" + url.QueryEscape(o.Namespace) + ":*"
}

func (o *ScanOptions) span() span {
	const margin = 32 * limiter.Day
	if o.At.IsZero() {
		return span{}
	}
	return span{from: o.At.Add(-margin).UnixMilli(), to: o.At.Add(margin).UnixMilli()}
}

// describe writes a key's usage to u, and reports whether the scan is to visit it.
func (o *ScanOptions) describe(u *Usage, k *storedKey, now int64) bool {
	banned := k.bannedUntil > now
	if !banned && (o.Banned || len(k.counters) == 0 && !k.damaged) {
		return false
	}
	k.usage(u, now)
	return true
}

// Scan calls visit once for each key that has counters or a ban, in no set order and never concurrently. The
// Usage is valid only during the call. An error from visit ends the scan.
//
// It reads a thousand keys at a time, in a few megabytes however many there are.
func (b *Backend) Scan(ctx context.Context, opts ScanOptions, visit func(*Usage) error) error {
	var seen, total int64
	if opts.Progress != nil && !b.client.Options().Proxied {
		total = b.countKeys(ctx)
	}
	var mu sync.Mutex
	var usage Usage
	var failure error
	return b.eachPage(ctx, opts.pattern(), func(ctx context.Context, p page) error {
		p.wanted = opts.span()
		stored, now, err := b.read(ctx, p)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < len(stored) && failure == nil; i++ {
			if opts.describe(&usage, &stored[i], now) {
				failure = visit(&usage)
			}
		}
		seen += int64(len(stored))
		if opts.Progress != nil {
			opts.Progress(seen, max(total, seen))
		}
		return failure
	})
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

// Search returns, in no set order, every key whose Value holds text, as it is or percent-encoded,
// and perhaps some others.
func (b *Backend) Search(ctx context.Context, text string) (found []limiter.Key, err error) {
	runs := append(unescaped.FindAllString(text, -1), "")
	longest := slices.MaxFunc(runs, func(a, b string) int { return len(a) - len(b) })
	var mu sync.Mutex
	err = b.eachPage(ctx, "{*"+longest+"*}:*", func(_ context.Context, p page) error {
		mu.Lock()
		defer mu.Unlock()
		found = append(found, p.keys...)
		return nil
	})
	return found, err
}

// pageSize keys are asked for at once, which keeps Redis for about a millisecond.
const pageSize = 1000

var (
	globSpecial = regexp.MustCompile(`[\\*?\[\]]`)
	unescaped   = regexp.MustCompile(`[A-Za-z0-9._~-]+`) // what percent-encoding leaves alone
)

// scanStep returns the names that one SCAN finds for a pattern after the prefix, and the next cursor.
func (b *Backend) scanStep(
	ctx context.Context, server *redis.Client, pattern string, cursor uint64, count int,
) ([]string, uint64, error) {
	pattern = globSpecial.ReplaceAllString(b.prefix, `\$0`) + pattern
	names, next, err := server.Scan(ctx, cursor, pattern, int64(count)).Result()
	if err != nil && b.client.Options().Proxied && ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", ErrNoScan, err)
	}
	return names, next, err
}

// eachPage calls visit with every key whose name matches a pattern, once. visit is called concurrently, so that
// Redis works on one page while this process works on another.
func (b *Backend) eachPage(ctx context.Context, pattern string, visit func(context.Context, page) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := EachPrimary(ctx, b.client, func(ctx context.Context, server *redis.Client) error {
		var visits errgroup.Group
		visits.SetLimit(2)
		var recent recentNames
		for cursor, more := uint64(0), true; more && ctx.Err() == nil; more = cursor != 0 {
			names, next, err := b.scanStep(ctx, server, pattern, cursor, pageSize)
			if err != nil {
				fail(err)
				break
			}
			cursor = next
			names = recent.onlyNew(names)
			visits.Go(func() error {
				if err := visit(ctx, b.pageOf(names)); err != nil {
					fail(err)
				}
				return nil
			})
		}
		return visits.Wait()
	})
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (b *Backend) pageOf(names []string) page {
	p := page{keys: make([]limiter.Key, 0, len(names)), names: names[:0]}
	for _, name := range names {
		if key, ok := b.parseHashKey(name); ok {
			p.keys = append(p.keys, key)
			p.names = append(p.names, name)
		}
	}
	return p
}

// recentNames remembers the last names that SCAN has returned. It repeats some when Redis shrinks its table of
// keys, but only those of the one bucket that the cursor is in, which it has returned just before.
type recentNames struct{ newer, older map[string]struct{} }

func (r *recentNames) onlyNew(names []string) []string {
	if r.newer == nil || len(r.newer) >= 4*pageSize {
		r.older = r.newer
		r.newer = make(map[string]struct{}, 5*pageSize)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, inOlder := r.older[name]
		_, inNewer := r.newer[name]
		r.newer[name] = struct{}{}
		return inOlder || inNewer
	})
}

// maxPageWork bounds the keys that ScanPage looks at, to about 50 ms of Redis's time.
const maxPageWork = 20 * pageSize

// ScanPage returns a part of a scan, and the cursor of the next part. The first cursor is empty, and so is the
// one after the last part. A part has about size keys, or fewer or none where few keys match. A key can come in
// two parts if Redis has lost most of its keys in between. The error wraps [limiter.ErrInvalid] for a cursor
// that no scan of these servers gave.
func (b *Backend) ScanPage(
	ctx context.Context, opts ScanOptions, cursor string, size int,
) (usages []Usage, next string, err error) {
	servers, err := b.primaries(ctx)
	if err != nil {
		return nil, "", err
	}
	servers, position, err := parseCursor(cursor, servers)
	if err != nil {
		return nil, "", err
	}
	size = max(size, 1)
	for work := 0; len(servers) > 0 && len(usages) < size && work < maxPageWork; {
		// Ask for as many keys as are likely to fill the page, by the share that has matched so far.
		count := min(max(size, work), pageSize)
		if len(usages) > 0 {
			count = min((size-len(usages))*work/len(usages)+1, count)
		}
		work += count
		var names []string
		names, position, err = b.scanStep(ctx, servers[0], opts.pattern(), position, count)
		if err != nil {
			return nil, "", err
		}
		if position == 0 {
			servers = servers[1:]
		}
		usages, err = b.appendUsages(ctx, usages, &opts, b.pageOf(names))
		if err != nil {
			return nil, "", err
		}
	}
	if len(servers) > 0 {
		next = serverName(servers[0]) + "-" + strconv.FormatUint(position, 36)
	}
	return usages, next, nil
}

func (b *Backend) appendUsages(ctx context.Context, usages []Usage, opts *ScanOptions, p page) ([]Usage, error) {
	p.wanted = opts.span()
	stored, now, err := b.read(ctx, p)
	for i := range stored {
		var u Usage
		if opts.describe(&u, &stored[i], now) {
			usages = append(usages, u)
		}
	}
	return usages, err
}

// primaries returns the servers that hold the keys, always in the same order.
func (b *Backend) primaries(ctx context.Context) (servers []*redis.Client, err error) {
	var mu sync.Mutex
	err = EachPrimary(ctx, b.client, func(_ context.Context, server *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, server)
		return nil
	})
	slices.SortFunc(servers, func(a, b *redis.Client) int { return strings.Compare(serverName(a), serverName(b)) })
	return servers, err
}

func serverName(server *redis.Client) string { return limiter.Digest(server.Options().Addr)[:8] }

// parseCursor returns the servers that are left to scan, and the position on the first.
func parseCursor(cursor string, servers []*redis.Client) ([]*redis.Client, uint64, error) {
	if cursor == "" {
		return servers, 0, nil
	}
	name, digits, _ := strings.Cut(cursor, "-")
	i := slices.IndexFunc(servers, func(server *redis.Client) bool { return serverName(server) == name })
	position, err := strconv.ParseUint(digits, 36, 64)
	if i < 0 || err != nil {
		return nil, 0, fmt.Errorf("%w: the cursor is not from a scan of these servers", limiter.ErrInvalid)
	}
	return servers[i:], position, nil
}
