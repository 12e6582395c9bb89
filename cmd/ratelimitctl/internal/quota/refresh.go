package quota

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const (
	// configLifetime is how long a reading of Kong's config, or the failure of one, is used.
	configLifetime = 5 * time.Second

	// recentLifetime is how old a config may be for a call that only reads to go by it while a newer one is being read.
	recentLifetime = 15 * time.Second

	// patience is how long a call that can do with an older config waits for a newer one.
	patience = 50 * time.Millisecond
)

// A reading is one attempt to read Kong's config and to connect to its Redis. Only one runs at a time.
type reading struct {
	began time.Time
	done  chan struct{}

	// These serve while it runs. The view is the last that there was, and the others are of the reading before.
	earlierView  *view
	earlierErr   error
	earlierEnded time.Time

	// These are set before done is closed.
	ended     time.Time
	view      *view
	err       error
	redisOnly *view // if Kong failed and Redis is known without it
}

func (r *reading) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// refresh returns the latest reading, which it starts if the one before is out of date.
func (d *Deployment) refresh() *reading {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.latest
	if before != nil && (!before.isDone() || time.Since(before.ended) < configLifetime) {
		return before
	}
	d.latest = &reading{began: time.Now(), done: make(chan struct{})}
	if before != nil {
		d.latest.earlierView = cmp.Or(before.view, before.earlierView, before.redisOnly)
		d.latest.earlierErr = before.err
		d.latest.earlierEnded = before.ended
	}
	go d.read(d.latest)
	return d.latest
}

// read serves every caller, so it ends only with the deployment. Each of its requests has a timeout.
func (d *Deployment) read(r *reading) {
	defer close(r.done)
	kong, err := d.opts.Gateway(d.lifetime)
	if err == nil {
		r.view, r.err = d.viewOf(d.lifetime, kong)
	} else {
		r.err = kongFailed(err)
		if d.opts.RedisIsNamed {
			r.redisOnly, _ = d.viewOf(d.lifetime, nil) // Kong's failure is the one to tell
		}
	}
	r.ended = time.Now()
}

func (r *reading) await(ctx context.Context) (*view, error) {
	select {
	case <-r.done:
		return r.view, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// awaitBriefly returns the reading's view, or nil if it fails or takes longer than patience.
func (r *reading) awaitBriefly(ctx context.Context) *view {
	if r.isDone() {
		return r.view
	}
	ctx, cancel := context.WithDeadline(ctx, r.began.Add(patience))
	defer cancel()
	v, _ := r.await(ctx)
	return v
}

// current returns the deployment as it is, for a call that changes something or that a bill rests on.
func (d *Deployment) current(ctx context.Context) (*view, error) { return d.refresh().await(ctx) }

// recent is current for a call that should not wait for a large Kong to be read.
func (d *Deployment) recent(ctx context.Context) (*view, error) {
	r := d.refresh()
	r.awaitBriefly(ctx)
	if !r.isDone() && r.earlierErr == nil && time.Since(r.earlierEnded) < recentLifetime {
		return r.earlierView, nil
	}
	return r.await(ctx)
}

// lastKnown is current for a call that needs only Redis, and so works while Kong is down.
func (d *Deployment) lastKnown(ctx context.Context) (*view, error) {
	r := d.refresh()
	if r.awaitBriefly(ctx) == nil && r.earlierView != nil {
		return r.earlierView, nil
	}
	v, err := r.await(ctx)
	if err != nil && r.isDone() && r.redisOnly != nil {
		return r.redisOnly, nil
	}
	return v, err
}

var errSlowKong = errors.New("reading its config is taking a long time")

// ConfigProblem says why Kong's config cannot be read now, or returns nil. It does not wait for Kong.
func (d *Deployment) ConfigProblem(ctx context.Context) error {
	r := d.refresh()
	r.awaitBriefly(ctx)
	err := r.earlierErr
	if r.isDone() {
		err = r.err
	} else if time.Since(r.began) > configLifetime {
		err = kongFailed(errSlowKong)
	}
	if down, ok := errors.AsType[*UnavailableError](err); ok && down.Service == "Kong" {
		return down
	}
	return nil
}
