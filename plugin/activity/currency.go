package activity

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"rate-limiting-go/limiter"
)

// A counter in Redis does not say what it counts. So the servers post the currency of each limit that they use,
// and it stays for as long as a counter may.

const (
	// repostAfter is how many intervals pass before a limit that is in use has its currency posted again. That
	// mends a Redis that has lost it.
	repostAfter = int64(time.Minute / Interval)

	currenciesPerCall = 250
)

// A Limit names a main limit, whose Rule is empty, or a rule.
type Limit struct{ Namespace, Rule string }

// LimitOf returns a key's limit.
func LimitOf(key limiter.Key) Limit { return Limit{Namespace: key.Namespace, Rule: key.Rule} }

// Currencies has the currency of some limits. That is "" for one that counts no money.
type Currencies map[Limit]string

// A Config is what a [Recorder] is told of the config that has decided a request. All its requests share one.
type Config struct {
	Currencies map[string]string // by rule, for each of its limits

	notedIn atomic.Int64 // a [Recorder.round]; 0 before the first request
}

// round counts spans of repostAfter, from 1.
func (r *Recorder) round() int64 { return r.intervals/repostAfter + 1 }

// noteCurrencies has a config's currencies posted: at once after its first request, and later with a report.
func (r *Recorder) noteCurrencies(config *Config, namespace string) {
	if r.currencies == nil {
		r.currencies = Currencies{}
	}
	namespace = strings.Clone(namespace)
	for rule, currency := range config.Currencies {
		r.currencies[Limit{Namespace: namespace, Rule: rule}] = currency
	}
	isFirst := config.notedIn.Swap(r.round()) == 0
	if isFirst {
		select {
		case r.newConfig <- struct{}{}:
		default:
		}
	}
}

func (r *Recorder) waitingCurrencies() Currencies {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.currencies)
}

// dropCurrencies forgets those that have been posted, unless they have changed since.
func (r *Recorder) dropCurrencies(posted Currencies) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for limit, currency := range posted {
		if r.currencies[limit] == currency {
			delete(r.currencies, limit)
		}
	}
}

func (p *Publisher) postCurrencies(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, publishTime)
	defer cancel()
	waiting := p.waitingCurrencies()
	err := p.board.PostCurrencies(ctx, waiting)
	if err == nil {
		p.dropCurrencies(waiting)
	}
	return err
}

// A field of the board's hash is a rule in brackets, which no rule's name has, and then a namespace.
func (l Limit) field() string { return "(" + l.Rule + ")" + l.Namespace }

func parseLimit(field string) Limit {
	rule, namespace, _ := strings.Cut(strings.TrimPrefix(field, "("), ")")
	return Limit{Namespace: namespace, Rule: rule}
}

// PostCurrencies records what some limits count.
func (b *Board) PostCurrencies(ctx context.Context, currencies Currencies) error {
	var pairs []string
	for limit, currency := range currencies {
		pairs = append(pairs, limit.field(), currency)
	}
	for batch := range slices.Chunk(pairs, 2*currenciesPerCall) {
		err := b.onCurrencies(ctx, append([]string{"post"}, batch...)...).Err()
		if err != nil {
			return err
		}
	}
	return nil
}

// Currencies returns what the servers have last posted of each limit.
func (b *Board) Currencies(ctx context.Context) (Currencies, error) {
	reply, err := b.onCurrencies(ctx, "read").StringSlice()
	if err != nil {
		return nil, err
	}
	currencies := Currencies{}
	for pair := range slices.Chunk(reply, 2) {
		currencies[parseLimit(pair[0])] = pair[1]
	}
	return currencies, nil
}
