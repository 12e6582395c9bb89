package ratelimit

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/plugin/server"
)

const (
	// Losses are looked for every lossCheckInterval. Each kind is logged at most once in lossLogInterval.
	lossCheckInterval = 250 * time.Millisecond
	lossLogInterval   = 10 * time.Second
)

var lossCauses = map[fleet.Loss]string{
	fleet.LossNoRoom:      "Redis is unreachable and memory is full; raise -max-keys",
	fleet.LossUnconfirmed: "a reply was lost, and Redis stayed away too long or lost its record of the call",
	fleet.LossAtClose:     "Redis did not take them before the connection was closed",
	fleet.LossInBackend: "Redis has lost counters, so their clients have a fresh quota; " +
		"look for FLUSHALL, eviction or a restart without data",
}

type lossKey struct {
	namespace string
	reason    fleet.Loss
}

// losses count and log the hits that no counter holds, and the keys that memory has no room for. Nodes
// report them while every decision waits, so the logging happens later.
type losses struct {
	log  *slog.Logger
	keys *keytable.Table

	mu    sync.Mutex
	total map[lossKey]int64
	news  map[fleet.Loss]lossNews

	restored     map[string]int64 // by namespace
	restoredNews lossNews

	table         keytable.Stats // as last logged
	tableLoggedAt time.Time
}

// lossNews is what has happened since the last log line about one reason.
type lossNews struct {
	hits      int64
	namespace string // of the latest
	loggedAt  time.Time
}

func newLosses(env *server.Env, keys *keytable.Table) *losses {
	l := &losses{
		log:      env.Log,
		keys:     keys,
		total:    map[lossKey]int64{},
		news:     map[fleet.Loss]lossNews{},
		restored: map[string]int64{},
	}
	env.Every(lossCheckInterval, func() { l.report(lossLogInterval) })
	return l
}

// add is a node's [fleet.Options.Uncounted].
func (l *losses) add(namespace string, reason fleet.Loss, hits int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total[lossKey{namespace: namespace, reason: reason}] += hits
	l.news[reason] = l.news[reason].plus(namespace, hits)
}

// addRestored is a node's [fleet.Options.Restored].
func (l *losses) addRestored(namespace string, units int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restored[namespace] += units
	l.restoredNews = l.restoredNews.plus(namespace, units)
}

func (n lossNews) plus(namespace string, hits int64) lossNews {
	return lossNews{hits: n.hits + hits, namespace: namespace, loggedAt: n.loggedAt}
}

func (l *losses) totals() map[lossKey]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.total)
}

func (l *losses) restoredTotals() map[string]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.restored)
}

// report logs each kind of loss that has occurred since its last line, if that is at least pause ago.
// The server's log never blocks.
func (l *losses) report(pause time.Duration) {
	table := l.keys.Stats()
	now := time.Now()
	isDue := func(news lossNews) bool { return news.hits > 0 && now.Sub(news.loggedAt) >= pause }
	l.mu.Lock()
	defer l.mu.Unlock()

	for reason, news := range l.news {
		if isDue(news) {
			l.log.Error("hits are uncounted: "+lossCauses[reason],
				"reason", reason, "hits", news.hits, "namespace", news.namespace)
			l.news[reason] = lossNews{loggedAt: now}
		}
	}
	if news := l.restoredNews; isDue(news) {
		l.log.Warn("Redis had lost counts of calendar periods, and this node has put them back",
			"units", news.hits, "namespace", news.namespace)
		l.restoredNews = lossNews{loggedAt: now}
	}

	evicted := table.Evictions - l.table.Evictions
	unkept := table.Overflows - l.table.Overflows
	if evicted+unkept > 0 && now.Sub(l.tableLoggedAt) >= pause {
		l.log.Warn("memory for keys is full, so clients that are counted only here may start afresh "+
			"or share a counter; raise -max-keys",
			"evicted", evicted, "found_no_room", unkept, "keys", table.Keys, "bytes", table.Bytes)
		l.table = table
		l.tableLoggedAt = now
	}
}
