package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/harness"
)

// settling is the longest that the nodes may take to send Redis what they owe, once the traffic has stopped.
const settling = 20 * time.Second

// A balance sets the requests that clients saw admitted against where each was accounted for.
type balance struct {
	admitted  int
	inRedis   int
	uncounted int // hits that a server reported it could not count
	unchecked int // requests that the bridge reported it passed without a server
	unsettled int // streams whose end was reported lost
}

// missing is the admissions that are accounted for nowhere. Below zero, some were counted twice.
func (b balance) missing() int {
	return b.admitted - b.inRedis - b.uncounted - b.unchecked - b.unsettled
}

func (b balance) minus(o balance) balance {
	return balance{
		admitted:  b.admitted - o.admitted,
		inRedis:   b.inRedis - o.inRedis,
		uncounted: b.uncounted - o.uncounted,
		unchecked: b.unchecked - o.unchecked,
		unsettled: b.unsettled - o.unsettled,
	}
}

func (b balance) String() string {
	const sum = "%d admitted = %d in Redis + %d reported uncounted + %d reported unchecked + %d reported unsettled" +
		" + %d lost with a killed server"
	return fmt.Sprintf(sum, b.admitted, b.inRedis, b.uncounted, b.unchecked, b.unsettled, b.missing())
}

// audit waits until the nodes owe Redis nothing, and fails if the episode does not balance. Up to
// atRisk admissions may be missing.
func (f *fleet) audit(before balance, atRisk int) (balance, error) {
	for deadline := time.Now().Add(settling); ; time.Sleep(time.Second) {
		after, owed, err := f.balance()
		change := after.minus(before)
		switch {
		case err != nil:
			return after, err
		case owed == 0 && change.missing() >= 0 && change.missing() <= atRisk:
			return after, nil
		case time.Now().After(deadline):
			return after, fmt.Errorf("%v, where 0 to %d may be lost; %d are unsynced", change, atRisk, owed)
		}
	}
}

// balance returns the totals since the start, and the hits that the servers have yet to send.
func (f *fleet) balance() (b balance, owed int, err error) {
	var running, ended harness.Metrics
	for _, n := range f.nodes {
		scrape, err := n.Limiter.Metrics()
		if err != nil {
			return b, 0, err
		}
		if keys := scrape.Sum("rate_limiting_keys"); keys > maxKeys {
			return b, 0, fmt.Errorf("the %s node's server holds %.0f keys, with -max-keys %d", n.kind, keys, maxKeys)
		}
		running += scrape
		ended += n.ended
		b.admitted += n.answered[http.StatusOK]
	}
	b.uncounted = int((running + ended).Sum("rate_limiting_uncounted_hits_total"))
	b.unchecked = int((running + ended).Sum("rate_limiting_unchecked_requests_total", "outcome=allowed"))
	b.unsettled = int((running + ended).Sum("rate_limiting_unsettled_replies_total"))
	b.inRedis, err = f.countInRedis()
	return b, int(running.Sum("rate_limiting_unsynced_hits")), err
}

func (f *fleet) countInRedis() (total int, err error) {
	client := redisconn.New(redisconn.Options{Addr: f.redis.Addr()}, nil)
	defer client.Close()
	err = redisstore.New(client, redisstore.Options{}).Scan(context.Background(),
		redisstore.ScanOptions{}, func(u *redisstore.Usage) error {
			for _, w := range u.Windows {
				total += int(w.Current.Used)
			}
			return nil
		})
	return total, err
}
