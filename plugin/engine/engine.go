// Package engine says what a plugin is to those who drive it: facts go in, and a verdict comes out.
//
// An engine knows no socket and never sleeps for a verdict's wait. So Kong's two front ends, a replayed
// log and a test all run the same code.
package engine

import (
	"context"
	"time"

	"rate-limiting-go/plugin/facts"
)

// An Engine is a plugin with one config. It is safe for concurrent use. It is dropped without notice,
// so it must own nothing that needs closing.
type Engine interface {
	// Needs lists the facts that the config reads.
	Needs() *facts.Needs

	// Problems returns the mistakes in the config that Kong could not refuse, or nil. The engine runs
	// the config's safest reading.
	Problems() error

	// Immediate reports whether deciding never waits, for Redis or for anything else.
	Immediate() bool

	// MaxWait returns the longest that one call to Redis may take, or 0 if the config makes none.
	MaxWait() time.Duration

	// Begin reads a request's facts, and does all the work on its body, which is dropped afterwards. It
	// waits for nothing, and leaves any error for [Request.Decide]. The caller ends the request.
	Begin(facts.Source) Request

	// Finish takes back a verdict's ticket, with the facts about the reply. The ticket may come from
	// another config or another process. If the facts are empty, nobody saw the request end, and the
	// ticket may yet come back again with them.
	Finish(ticket string, reply facts.Source) error
}

// A Request is one request on its way to a verdict. A verdict is valid until the next call.
type Request interface {
	// Decide returns the first verdict. An error means that there is none.
	Decide(ctx context.Context) (*Verdict, error)

	// Resume returns the verdict that follows one with a Wait. waited is false if a shutdown cut the
	// wait short, and then the verdict has no further Wait.
	Resume(ctx context.Context, waited bool) *Verdict

	// End gives up the request's place in any queue, and its memory.
	End()
}
