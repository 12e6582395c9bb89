// Package breaker keeps traffic away from a failing upstream, and gives it back gradually.
// Time is an argument, so a test can simulate it.
package breaker

import "time"

// Settings say when a [Breaker] opens and how it closes. They may change from one call to the next.
type Settings struct {
	Failures      int           // in a row, that open it
	ProbeInterval time.Duration // between the requests that it admits while open
	Ramp          time.Duration // from a probe's success until it admits everything
}

// A State is one of a breaker's three.
type State uint8

// The states.
const (
	Closed  State = iota // everything is admitted
	Ramping              // a growing share is
	Open                 // only probes are
)

const (
	firstShare = 0.1 // of the traffic, as a ramp begins

	// In a ramp, each request adds the present share (0.1 at first) to a credit, and each admission
	// takes 1 from it. A request may take the credit below zero by overdraft × its priority, so lower
	// priorities are shed first.
	overdraft = 5
)

// A Breaker watches one upstream. The zero value is closed. It is not safe for concurrent use.
type Breaker struct {
	state     State
	since     time.Time
	failures  int
	nextProbe time.Time
	credit    float64
}

// State returns the state at now.
func (b *Breaker) State(now time.Time, s Settings) State {
	if b.state == Ramping && now.Sub(b.since) >= s.Ramp {
		b.state = Closed
	}
	return b.state
}

// Admit reports whether a request may go to the upstream. A ramp sheds the lowest priority first.
func (b *Breaker) Admit(now time.Time, priority int, s Settings) bool {
	switch b.State(now, s) {
	case Open:
		if now.Before(b.nextProbe) {
			return false
		}
		b.nextProbe = now.Add(s.ProbeInterval)
	case Ramping:
		b.credit += firstShare + (1-firstShare)*float64(now.Sub(b.since))/float64(s.Ramp)
		if b.credit+float64(overdraft*priority) < 1 {
			return false
		}
		b.credit--
	}
	return true
}

// OpenedSince reports whether the breaker is open, and was not yet at the given time.
func (b *Breaker) OpenedSince(t time.Time) bool { return b.state == Open && !b.isProbe(t) }

// Succeeded notes that the upstream answered a request that was admitted at the given time.
func (b *Breaker) Succeeded(now, admitted time.Time) {
	if b.isProbe(admitted) {
		*b = Breaker{state: Ramping, since: now}
	}
	b.failures = 0
}

// Failed notes that the upstream failed a request that was admitted at the given time.
func (b *Breaker) Failed(now, admitted time.Time, s Settings) {
	if b.state == Open || admitted.Before(b.since) {
		return // the request is from before the breaker last changed
	}
	b.failures++
	if b.failures >= s.Failures {
		*b = Breaker{state: Open, since: now, nextProbe: now.Add(s.ProbeInterval)}
	}
}

// Unused notes that an admitted request never reached the upstream. If it was a probe, the next
// request takes its place.
func (b *Breaker) Unused(admitted time.Time) {
	if b.isProbe(admitted) {
		b.nextProbe = admitted
	}
}

func (b *Breaker) isProbe(admitted time.Time) bool { return b.state == Open && admitted.After(b.since) }
