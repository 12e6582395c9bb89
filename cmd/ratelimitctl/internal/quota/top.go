package quota

import (
	"cmp"
	"context"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// A Standing is a client's fullest window under one limit.
type Standing struct {
	Client     string  `json:"client"`
	Identifier string  `json:"identifier"`
	Identity   string  `json:"identity"`
	Namespace  string  `json:"namespace"`
	Rule       string  `json:"rule"`
	Percent    float64 `json:"percent"` // of what the window holds; over 100 after a late cost or an overshoot
	Window
}

// nearer orders standings: the banned first, then the fullest, and then the busiest.
func nearer(a, b Standing) int {
	if order := cmp.Or(cmp.Compare(min(b.Ban, 1), min(a.Ban, 1)), cmp.Compare(b.Percent, a.Percent), cmp.Compare(b.Used, a.Used)); order != 0 {
		return order
	}
	return compareKeys(a.key(), b.key())
}

func (s *Standing) key() limiter.Key {
	return limiter.Key{Namespace: s.Namespace, Rule: s.Rule, Kind: s.Identifier, Value: s.Identity}
}

// Top returns the count clients that are nearest their limits, nearest first. It holds no more than twice
// that many at a time.
func Top(ctx context.Context, q Query, scan Scan, count int) ([]Standing, error) {
	top := []Standing{}
	trim := func() {
		slices.SortFunc(top, nearer)
		top = top[:min(len(top), count)]
	}
	err := q.scan(ctx, scan, func(key limiter.Key, windows []redisstore.WindowUsage) error {
		var fullest Standing
		for _, w := range windows {
			s := Standing{"", key.Kind, key.Value, key.Namespace, key.Rule, 100 * float64(w.Used) / float64(max(w.Capacity(), 1)), windowOf(w.Status)}
			if (w.Used > 0 || w.Ban > 0) && (fullest.Size == 0 || nearer(s, fullest) < 0) && !q.Directory.dropped(key, w.Window) {
				fullest = s
			}
		}
		if fullest.Size != 0 {
			if top = append(top, fullest); len(top)/2 >= count {
				trim()
			}
		}
		return nil
	})
	trim()
	for i := range top {
		top[i].Client = q.Directory.client(top[i].key(), func(id string) string {
			e, _, _ := q.Directory.lookUp(ctx, gateway.Consumers, id) // a name is only a courtesy
			return cmp.Or(e.Username, e.CustomID, id)
		})
	}
	return top, err
}
