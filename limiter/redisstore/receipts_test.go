package redisstore_test

import (
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

func TestAcknowledgedReceiptsTakeNoMoreRoom(t *testing.T) {
	for name, topology := range map[string]func(*testing.T) *redisconn.Client{"single": single, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, topology(t))
			check := checkOf("a", limiter.Window{Size: time.Hour, Limit: 1000})
			r := limiter.Reservation{Check: check, At: f.clock.Now()}
			settle := func(node *fleet.Node, receipt *limiter.Receipt) {
				f.must(r.SettleOnce(node.Store(fleet.Policy{}), 3, receipt))
				f.must(node.Flush(t.Context()))
			}

			const replies, firstID = 100, 0x5eed5eed5eed5eed
			first, last := newNode(t, f.backend, f.clock.Now), &limiter.Receipt{}
			for i := range uint64(replies) {
				receipt := &limiter.Receipt{ID: firstID + i}
				settle(first, receipt)
				last.Acknowledge()
				last = receipt
			}
			fields := f.client.Redis().HKeys(t.Context(), redisstore.DefaultPrefix+":v1:{:a}::").Val()
			if len(fields) != 4 {
				t.Errorf("got %q, want the counter, two dedup records and the key's life", fields)
			}

			settle(newNode(t, f.backend, f.clock.Now), &limiter.Receipt{ID: last.ID, FirstSent: f.clock.Now()})
			if used := f.take(r.Check).Windows[0].Used; used != 2*replies+1 {
				t.Errorf("%d are used", used)
			}
		})
	}
}
