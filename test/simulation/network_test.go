package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

// A backend is a real Redis that lives outside the bubble of simulated time. Simulated time stands
// still during a call to it, and the scripts are told what time it is.
type backend struct {
	mu    sync.Mutex
	calls chan func(*redisstore.Backend)
	done  chan struct{}
	now   atomic.Int64
	flush func() // empties it, from outside the bubble

	skipped    atomic.Int64 // how far its clock is ahead of the bubble's
	reconnects func() int64
	command    func(args ...any) error // runs one, from outside the bubble
}

func newBackend(t *testing.T) *backend {
	b := &backend{calls: make(chan func(*redisstore.Backend)), done: make(chan struct{})}
	// Keys expire by the real clock, which on a busy machine outruns the simulated one. With EXPIRE in the
	// place of PEXPIRE they last a thousand times as long.
	server := redistest.New(
		t,
		redistest.Options{
			Config: []string{
				`rename-command PEXPIRE ""`,
				"rename-command EXPIRE PEXPIRE",
				"enable-debug-command local",
			},
		},
	)
	client := redisconn.New(redisconn.Options{Addr: server.Addr(), ReadTimeout: time.Minute}, nil)
	backend := redisstore.New(client, redisstore.Options{Now: func() time.Time { return time.Unix(0, b.now.Load()) }})
	b.flush = func() { client.Redis().FlushAll(t.Context()) }
	b.reconnects = backend.Reconnects
	b.command = func(args ...any) error { return server.Client().Do(t.Context(), args...).Err() }
	go func() {
		for call := range b.calls {
			call(backend)
			b.done <- struct{}{}
		}
	}()
	t.Cleanup(func() {
		close(b.calls)
		client.Close()
	})
	return b
}

func (b *backend) clock() time.Time { return time.Now().Add(time.Duration(b.skipped.Load())) }

func (b *backend) do(call func(*redisstore.Backend)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now.Store(b.clock().UnixNano())
	b.calls <- call
	<-b.done
}

const (
	roundTrip = 500 * time.Microsecond // on average
	timeout   = 50 * time.Millisecond
)

var errNetwork = errors.New("no reply")

// A link is one node's way to the backend.
type link struct {
	backend *backend
	loss    float64         // the share of messages that meet a fault
	strays  *sync.WaitGroup // messages that are still on their way
	down    atomic.Bool     // nothing is sent
	calls   atomic.Int64

	mu  sync.Mutex
	rng *rand.Rand
}

func (l *link) random() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rng.Float64()
}

func (l *link) travel() { time.Sleep(time.Duration((0.25 + l.random()/2) * float64(roundTrip))) }

// send carries a message. deliver runs it for a caller who sees the reply, and stray for nobody.
func (l *link) send(deliver, stray func(*redisstore.Backend)) (sent bool, err error) {
	if l.down.Load() {
		return false, errNetwork
	}
	l.calls.Add(1)
	l.travel()
	later := func() {
		delay := time.Duration(l.random() * float64(10*timeout))
		l.strays.Go(func() {
			time.Sleep(delay)
			l.backend.do(stray)
		})
	}
	switch fault := l.random() / l.loss; {
	case fault < 0.25: // the request is lost
	case fault < 0.5: // the reply is lost
		l.backend.do(stray)
	case fault < 0.75: // the request arrives after its sender has given up
		later()
	case fault < 1: // something on the way sends it again
		later()
		fallthrough
	default:
		l.backend.do(deliver)
		l.travel()
		return true, nil
	}
	time.Sleep(timeout)
	return true, errNetwork
}

func (l *link) exchange(calls []*fleet.Call, run func(*redisstore.Backend, []*fleet.Call)) error {
	copies := make([]*fleet.Call, len(calls))
	for i, call := range calls {
		clone := *call
		clone.Counters = slices.Clone(call.Counters)
		clone.Shares = slices.Clone(call.Shares)
		copies[i] = &clone
	}
	sent, err := l.send(func(r *redisstore.Backend) { run(r, calls) }, func(r *redisstore.Backend) { run(r, copies) })
	for _, call := range calls {
		call.Sent = call.Sent || sent
	}
	return err
}

func (l *link) Take(_ context.Context, calls []*fleet.Call) (allowed bool, err error) {
	var redisErr error
	first := calls[0] // a stray copy runs when calls is in use again
	err = l.exchange(calls, func(r *redisstore.Backend, sent []*fleet.Call) {
		if verdict, err := r.Take(context.Background(), sent); sent[0] == first {
			allowed = verdict
			redisErr = err
		}
	})
	return allowed, errors.Join(err, redisErr)
}

func (l *link) Confirm(_ context.Context, calls []*fleet.Call) {
	_ = l.exchange(calls, func(r *redisstore.Backend, sent []*fleet.Call) { r.Confirm(context.Background(), sent) })
}

func (l *link) Heartbeat(_ context.Context, namespace, node string, ttl time.Duration) (m fleet.Membership, err error) {
	var redisErr error
	_, err = l.send(
		func(r *redisstore.Backend) { m, redisErr = r.Heartbeat(context.Background(), namespace, node, ttl) },
		func(r *redisstore.Backend) { _, _ = r.Heartbeat(context.Background(), namespace, node, ttl) })
	return m, errors.Join(err, redisErr)
}
