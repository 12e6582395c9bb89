package breaker

import "time"

// maxClients bounds the failing clients that a [Group] remembers.
const maxClients = 10_000

// A Group guards an upstream that many clients share, so that no single client can shut the others out.
//
// Each client has a breaker of its own, which its own failures open. A shared breaker stops everybody,
// and opens only when the failures in a row come from as many different clients, two at the least.
//
// The zero value is closed. It is not safe for concurrent use.
type Group struct {
	shared      Breaker
	failing     map[string]*Breaker // by client; one that is healthy has none
	failedProbe probe               // the latest of the shared breaker's
}

type probe struct {
	client   string
	admitted time.Time
}

func sharedSettings(s Settings) Settings {
	s.Failures = max(s.Failures, 2)
	return s
}

// State returns the state in which a client finds the group.
func (g *Group) State(now time.Time, client string, s Settings) State {
	state := g.shared.State(now, s)
	if own := g.failing[client]; own != nil {
		return max(state, own.State(now, s))
	}
	return state
}

// Admit reports whether a client's request may go to the upstream.
func (g *Group) Admit(now time.Time, client string, priority int, s Settings) bool {
	if g.yieldsProbe(now, client, s) {
		return false
	}
	own := g.failing[client]
	if own != nil && !own.Admit(now, priority, s) {
		return false
	}
	admitted := g.shared.Admit(now, priority, s)
	if own != nil && !admitted {
		own.Unused(now)
	}
	return admitted
}

// yieldsProbe gives other clients the first turn at the probe that follows a failed one. Otherwise a
// client whose requests always fail could keep the shared breaker open.
func (g *Group) yieldsProbe(now time.Time, client string, s Settings) bool {
	last := g.failedProbe
	return g.shared.isProbe(last.admitted) && last.client == client && now.Sub(last.admitted) < 2*s.ProbeInterval
}

// OpenedSince reports whether a breaker has opened on a request that was admitted at the given time.
func (g *Group) OpenedSince(admitted time.Time, client string) bool {
	own := g.failing[client]
	return g.shared.OpenedSince(admitted) || own != nil && own.OpenedSince(admitted)
}

// Succeeded notes that the upstream answered a client's request that was admitted at the given time.
func (g *Group) Succeeded(now, admitted time.Time, client string, s Settings) {
	g.shared.Succeeded(now, admitted)
	own := g.failing[client]
	if own == nil {
		return
	}
	own.Succeeded(now, admitted)
	if own.State(now, s) == Closed {
		delete(g.failing, client)
	}
}

// Failed notes that the upstream failed a client's request that was admitted at the given time.
func (g *Group) Failed(now, admitted time.Time, client string, s Settings) {
	if g.shared.isProbe(admitted) {
		g.failedProbe = probe{client: client, admitted: admitted}
	}
	own := g.breakerOf(client)
	if own.failures == 0 && own.state != Open { // the first of this client's failures in a row
		g.shared.Failed(now, admitted, sharedSettings(s))
	}
	own.Failed(now, admitted, s)
}

// Unused notes that a client's admitted request never reached the upstream.
func (g *Group) Unused(admitted time.Time, client string) {
	g.shared.Unused(admitted)
	if own := g.failing[client]; own != nil {
		own.Unused(admitted)
	}
}

// breakerOf returns a failing client's breaker. When there are too many, any other client's is forgotten.
func (g *Group) breakerOf(client string) *Breaker {
	if own := g.failing[client]; own != nil {
		return own
	}
	if g.failing == nil {
		g.failing = map[string]*Breaker{}
	}
	for other := range g.failing {
		if len(g.failing) < maxClients {
			break
		}
		delete(g.failing, other)
	}
	g.failing[client] = &Breaker{}
	return g.failing[client]
}
