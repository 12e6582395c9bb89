package adaptive

import "time"

// maxClients bounds the slow clients that have a controller of their own in a [Group].
const maxClients = 1000

// Everybody is the one client of a [Group] whose requests are not told apart.
const Everybody = ""

// A Group adapts the limit that each of an upstream's clients has, so that no single client can lower the
// others'.
//
// A client whose requests are slow gets a controller of its own. The shared controller, whose limit applies
// to all, leaves out as many slow requests as the client with the most has. An overload delays every client,
// so it still shows there.
//
// It is not safe for concurrent use.
type Group struct {
	Shared *Controller

	own      map[string]*Controller // by client; one that keeps up with the shared limit has none
	slow     map[string]int         // each client's slow requests in the shared controller's window
	mostSlow int                    // the greatest of those
}

// NewGroup returns a group that starts at the full limit.
func NewGroup() *Group {
	return &Group{Shared: New(), own: map[string]*Controller{}, slow: map[string]int{}}
}

// Limit returns how many of a client's requests may be in flight.
func (g *Group) Limit(client string, s Settings) int {
	limit := g.Shared.Limit(s)
	if own := g.own[client]; own != nil {
		return min(limit, own.Limit(s))
	}
	return limit
}

// Observe takes the latency of a client's request that has just ended.
func (g *Group) Observe(now time.Time, client string, latency time.Duration, s Settings) {
	if client == Everybody {
		g.Shared.Observe(now, latency, s)
		return
	}
	g.observeOwn(now, client, latency, s)
	g.observeShared(now, client, latency, s)
}

func (g *Group) observeOwn(now time.Time, client string, latency time.Duration, s Settings) {
	own := g.own[client]
	if own == nil {
		if latency <= s.Target {
			return
		}
		own = g.addController(client)
	}
	own.Observe(now, latency, s)
	if len(own.samples) == 0 && own.scale >= g.Shared.scale {
		delete(g.own, client)
	}
}

// addController gives a client a controller that starts at the shared limit. When there are too many, any
// other client's is forgotten.
func (g *Group) addController(client string) *Controller {
	for other := range g.own {
		if len(g.own) < maxClients {
			break
		}
		delete(g.own, other)
	}
	g.own[client] = &Controller{scale: g.Shared.scale, cut: g.Shared.cut}
	return g.own[client]
}

func (g *Group) observeShared(now time.Time, client string, latency time.Duration, s Settings) {
	if g.Shared.predatesCut(now, latency) {
		return
	}
	if latency > s.Target {
		g.slow[client]++
		if g.slow[client] > g.mostSlow {
			g.mostSlow = g.slow[client]
			return
		}
	}
	g.Shared.Observe(now, latency, s)
	if len(g.Shared.samples) == 0 { // its window has closed
		clear(g.slow)
		g.mostSlow = 0
	}
}
