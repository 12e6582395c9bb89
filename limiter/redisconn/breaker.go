package redisconn

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	firstBackoff = 25 * time.Millisecond
	maxBackoff   = 2 * time.Second

	// A server that fails again within this time of recovering goes on with its back-off, so that
	// one that flaps costs few waits and few log lines.
	provenAfter = 5 * time.Second
)

// A breaker opens at a lane's first failure. Calls then fail at once, and a probe in the background,
// never a caller, finds out when the server is back.
type breaker struct {
	outage      atomic.Pointer[Error]     // nil while closed
	recoveredAt atomic.Pointer[time.Time] // nil before the first outage
	backoff     time.Duration             // owned by the one probe that runs at a time
}

// probeScript writes, because a server that is read-only or out of memory still answers PING.
var probeScript = NewScript("probe", `
redis.call('HSET', KEYS[1], 'probe', '')
redis.call('PEXPIRE', KEYS[1], 1000)
return ''`)

// recoveredSince reports whether an outage has ended since t.
func (b *breaker) recoveredSince(t time.Time) bool {
	at := b.recoveredAt.Load()
	return at != nil && at.After(t)
}

// trip opens the breaker after a call about key has failed, unless the call was a straggler from an
// outage that is over.
func (l *lane) trip(err *Error, key string, sentAt time.Time) {
	if l.client.ctx.Err() == nil && !l.recoveredSince(sentAt) && l.outage.CompareAndSwap(nil, err) {
		l.client.observer.Changed(l.server, err)
		l.client.workers.Go(func() { l.probe(key + ":probe") })
	}
}

// probe closes the breaker once key can be written. It goes by a key and not by an address, so it
// follows a failover to the new primary.
func (l *lane) probe(key string) {
	c := l.client
	if !l.recoveredSince(time.Now().Add(-provenAfter)) {
		l.backoff = 0
	}
	for {
		l.backoff = min(max(2*l.backoff, firstBackoff), maxBackoff)
		if c.cluster != nil {
			c.cluster.ReloadState(c.ctx)
		}
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(l.backoff/2 + rand.N(l.backoff/2)):
		}

		j := &job{script: probeScript, keys: []string{key}}
		l.run([]*job{j}, c.opts.ConnectTimeout+c.opts.MaxWait())
		switch {
		case c.ctx.Err() != nil:
			return
		case j.err == nil, l.blame(key) != l: // or the layout is known now, and the shard has its own breaker
			l.recoveredAt.Store(new(time.Now()))
			c.observer.Changed(l.server, nil)
			l.outage.Store(nil)
			return
		case j.err.Cause != l.outage.Load().Cause:
			l.outage.Store(j.err)
			c.observer.Changed(l.server, j.err)
		}
	}
}
