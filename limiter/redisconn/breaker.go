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
	outage atomic.Pointer[Error] // nil while closed

	// The one probe that runs at a time owns these.
	backoff     time.Duration
	recoveredAt time.Time
}

// probeScript writes, because a server that is read-only or out of memory still answers PING.
var probeScript = NewScript("probe", `
redis.call('HSET', KEYS[1], 'probe', '')
redis.call('PEXPIRE', KEYS[1], 1000)
return ''`)

// trip opens the breaker after a call about key has failed.
func (l *lane) trip(err *Error, key string) {
	if l.client.ctx.Err() == nil && l.outage.CompareAndSwap(nil, err) {
		l.client.observer.Changed(l.server, err)
		l.client.workers.Go(func() { l.probe(key + ":probe") })
	}
}

// probe closes the breaker once key can be written. It goes by a key and not by an address, so it
// follows a failover to the new primary.
func (l *lane) probe(key string) {
	c := l.client
	if time.Since(l.recoveredAt) > provenAfter {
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
		case j.err == nil:
			l.recoveredAt = time.Now()
			c.observer.Changed(l.server, nil)
			l.outage.Store(nil)
			return
		case j.err.Cause != l.outage.Load().Cause:
			l.outage.Store(j.err)
			c.observer.Changed(l.server, j.err)
		}
	}
}
