package simulation

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/limiter/redisstore"
)

// A world is a fleet, one client of it and a record of what that client was told.
type world struct {
	*testing.T
	settings
	backend *backend
	rng     *rand.Rand
	nodes   []*node // those that are up
	started int
	pending sync.WaitGroup // requests
	strays  sync.WaitGroup

	mu        sync.Mutex
	answers   []answer
	uncounted int64
	events    []limiter.Event
}

type settings struct {
	seed    uint64
	policy  fleet.Policy
	window  limiter.Window
	cost    int64
	penalty bool
	loss    float64
	skew    time.Duration // each node's clock is off by up to this much either way
	maxKeys int
	keeps   bool // the nodes put back what Redis loses

	noReserve bool
	ban       time.Duration
	notifyAt  []int
}

type node struct {
	*fleet.Node
	link *link
}

type answer struct {
	at      time.Time // on Redis's clock
	allowed bool
	source  limiter.Source
	failed  bool
	status  limiter.Status
}

// simulate runs a scenario as a subtest, from the start of an hour.
func simulate(t *testing.T, b *backend, name string, s settings, nodes int, scenario func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, settings: s, backend: b, rng: rand.New(rand.NewPCG(s.seed, 0))}
			for range nodes {
				w.join()
			}
			defer func() {
				w.pending.Wait()
				for len(w.nodes) > 0 {
					w.crash()
				}
				w.strays.Wait()
			}()
			scenario(w)
		})
	})
}

func (w *world) join() {
	w.started++
	skew := time.Duration((2*w.rng.Float64() - 1) * float64(w.skew))
	l := &link{
		backend: w.backend,
		loss:    w.loss,
		strays:  &w.strays,
		rng:     rand.New(rand.NewPCG(w.seed, uint64(w.started))),
	}
	var way fleet.Backend = l
	if w.keeps {
		way = keepingLink{l}
	}
	w.nodes = append(w.nodes, &node{link: l, Node: fleet.NewNode(way, fleet.Options{
		Keys: keytable.New(cmp.Or(w.maxKeys, keytable.DefaultMax)),
		Now:  func() time.Time { return time.Now().Add(skew) },
		OnEvent: func(e limiter.Event) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.events = append(w.events, e)
		},
		Uncounted: func(_ string, _ fleet.Loss, hits int64) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.uncounted += hits
		},
	})})
}

// crash ends a random node without a flush, and returns how many hits it may have taken with it.
func (w *world) crash() (lost int64) {
	i := w.rng.IntN(len(w.nodes))
	n := w.nodes[i]
	w.nodes = slices.Delete(w.nodes, i, i+1)
	n.link.down.Store(true)
	lost = n.Stats()[w.Name()].Unsynced
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = n.Close(ctx) // it cannot flush, and says so
	return lost
}

func (w *world) setOutage(down bool) {
	for _, n := range w.nodes {
		n.link.down.Store(down)
	}
}

func (w *world) key(who string) limiter.Key { return limiter.Key{Namespace: w.Name(), Value: who} }

func (w *world) check(who string) limiter.Check {
	return limiter.Check{
		Key: w.key(who), Windows: []limiter.Window{w.window}, Cost: w.cost, Penalty: w.penalty,
		NoReserve: w.noReserve, Ban: w.ban, NotifyAt: w.notifyAt,
	}
}

// ask sends one request for who to n, and waits for the answer.
func (w *world) ask(n *node, who string) (limiter.Decision, error) {
	var d limiter.Decision
	err := n.Store(w.policy).Take(context.Background(), []limiter.Check{w.check(who)}, &d)
	return d, err
}

// send sends one of the client's requests to a random node, without waiting.
func (w *world) send() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	w.pending.Go(func() {
		d, err := w.ask(n, "client")
		a := answer{at: time.Now(), allowed: err == nil && d.Allowed, source: d.Source, failed: err != nil}
		if err == nil {
			a.status = d.Windows[0]
		}
		if err == nil && d.Source == limiter.Remote {
			a.at = d.Now
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.answers = append(w.answers, a)
	})
}

// load sends requests at random moments, at the given multiple of the limit.
func (w *world) load(times float64, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); w.send() {
		time.Sleep(time.Duration(w.rng.ExpFloat64() * float64(w.gap(times))))
	}
}

// pace sends requests evenly, at the given multiple of the limit.
func (w *world) pace(times float64, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); w.send() {
		time.Sleep(w.gap(times))
	}
}

func (w *world) gap(times float64) time.Duration {
	return time.Duration(float64(w.window.Size) * float64(max(w.cost, 1)) / (times * float64(w.window.Limit)))
}

// warmUp has every node serve another client until all have credit.
func (w *world) warmUp() {
	for _, n := range w.nodes {
		_, _ = w.ask(n, "warm-up") // it only starts the heartbeats
	}
	time.Sleep(4 * w.policy.SyncRate)
}

// results returns the answers so far, in order of time, and forgets them.
func (w *world) results() []answer {
	w.pending.Wait()
	answers := w.answers
	w.answers = nil
	slices.SortFunc(answers, func(a, b answer) int { return a.at.Compare(b.at) })
	return answers
}

func count(answers []answer, match func(answer) bool) (n int64) {
	for _, a := range answers {
		if match(a) {
			n++
		}
	}
	return n
}

func admitted(a answer) bool { return a.allowed }
func onCredit(a answer) bool { return a.allowed && a.source == limiter.Local }
func waited(a answer) bool   { return a.source == limiter.Remote }

// peak returns the most that one exact counter would have held, had it been charged every admission.
func (w *world) peak(answers []answer) (peak int64) {
	exact := memory.NewMeter(&limiter.Check{}, w.window)
	for _, a := range answers {
		if a.allowed {
			used, _ := exact.Add(a.at, max(w.cost, 1))
			peak = max(peak, used)
		}
	}
	return peak
}

// inRedis waits for the nodes to sync by themselves and for stray messages to arrive, and returns
// what Redis has counted for who.
func (w *world) inRedis(who string) int64 {
	w.pending.Wait()
	time.Sleep(w.policy.SyncRate + 40*timeout)
	var d limiter.Decision
	var err error
	key := w.key(who)
	w.backend.do(func(r *redisstore.Backend) { d, err = r.Inspect(context.Background(), key) })
	if err != nil {
		w.Fatal(err)
	}
	if len(d.Windows) == 0 {
		return 0
	}
	return d.Windows[0].Used
}
