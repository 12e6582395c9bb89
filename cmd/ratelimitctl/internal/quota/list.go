package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// Missing has a sentence for each kind of row that a list lacks. Unless it is empty, the list is incomplete.
type Missing []string

// A Page asks for a part of a list.
type Page struct {
	Cursor string // empty for the first page, and otherwise what the last one returned
	Size   int    // about how many clients; a page before the last may have fewer, or none
}

// The bounds of [Page.Size]. Zero means the default.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// A listing goes through the keys that a query covers: all of them, or those that one client pays for.
type listing struct {
	*view
	query   *Query
	account *account // nil if the query names no client
	missing remarks
}

func list(ctx context.Context, from source, q *Query) (*listing, error) {
	if len(q.Client) == 0 {
		v, err := from(ctx)
		return &listing{view: v, query: q}, err
	}
	a, err := open(ctx, from, q, everything)
	if err != nil {
		return nil, err
	}
	if len(a.distinct((*counter).isStored)) == 0 {
		a.explainAbsence()
	}
	return &listing{view: a.view, query: q, account: a, missing: a.unreached}, nil
}

// limits returns the configured limits that the list should have rows of.
func (l *listing) limits() []configured {
	var limits []configured
	if l.account == nil {
		for limit := range limitsOf(l.kong.Instances, l.query) {
			limits = append(limits, limit)
		}
		return limits
	}
	for _, c := range l.account.distinct((*counter).paysFor) {
		if c.limit.known() {
			limits = append(limits, c.limit)
		}
	}
	return limits
}

// all visits each key. The usage is valid only during the call.
func (l *listing) all(ctx context.Context, opts redisstore.ScanOptions, visit func(*limiter.Usage) error) error {
	if l.account != nil {
		return l.ofClient(visit)
	}
	opts.Namespace = l.query.Namespace
	opts.Progress = l.query.Progress
	for _, c := range l.connections {
		var failure error // of visit, which is not Redis's
		err := c.store.Scan(ctx, opts, func(u *limiter.Usage) error {
			failure = l.offer(u, visit)
			return failure
		})
		if err != nil {
			return cmp.Or(failure, c.scanFailed(err))
		}
	}
	return nil
}

// page visits some keys, and returns the cursor of the next page. A cursor is the number of a server, a
// dot, and that server's own cursor.
func (l *listing) page(
	ctx context.Context, opts redisstore.ScanOptions, page Page, visit func(*limiter.Usage) error,
) (next string, err error) {
	if page.Size < 0 || page.Size > MaxPageSize {
		return "", invalid("size", "a page's size is from 1 to %d", MaxPageSize)
	}
	if l.account != nil {
		return "", l.ofClient(visit)
	}
	errCursor := invalid("cursor", "the cursor is not one that a page of this list gave")
	number, cursor, _ := strings.Cut(cmp.Or(page.Cursor, "0."), ".")
	server, err := strconv.Atoi(number)
	if err != nil || server < 0 || server >= len(l.connections) {
		return "", errCursor
	}

	c := l.connections[server]
	opts.Namespace = l.query.Namespace
	usages, cursor, err := c.store.ScanPage(ctx, opts, cursor, cmp.Or(page.Size, DefaultPageSize))
	if errors.Is(err, limiter.ErrInvalid) {
		return "", errCursor
	}
	if err != nil {
		return "", c.scanFailed(err)
	}
	for i := range usages {
		err = l.offer(&usages[i], visit)
		if err != nil {
			return "", err
		}
	}
	if cursor == "" {
		server++
	}
	if server == len(l.connections) {
		return "", nil
	}
	return fmt.Sprint(server, ".", cursor), nil
}

func (l *listing) ofClient(visit func(*limiter.Usage) error) error {
	for _, c := range l.account.distinct((*counter).paysFor) {
		err := l.offer(&c.stored, visit)
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) offer(u *limiter.Usage, visit func(*limiter.Usage) error) error {
	if !l.query.covers(u.Key.Namespace, u.Key.Rule) {
		return nil
	}
	if u.Damaged {
		l.missing.add("Some counters in namespace %s are damaged, and cannot be read.", u.Key.Namespace)
	}
	return visit(u)
}

func (c *Connection) scanFailed(err error) error {
	if errors.Is(err, redisstore.ErrNoScan) {
		err = fmt.Errorf("%w\nName each server behind the proxy with --redis, one run at a time", err)
	}
	return c.failed(err)
}
