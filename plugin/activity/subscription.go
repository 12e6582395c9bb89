package activity

import (
	"cmp"
	"context"
	"strconv"
	"time"
)

// A Subscription hands out each event of one stream until it is acknowledged. Redis remembers how far it has
// got, so it outlasts a restart, and several processes can share it. It is not safe for concurrent use.
type Subscription struct {
	Stream     Stream
	Name       string
	Since      time.Time     // where it starts, if Redis does not know it yet
	RetryAfter time.Duration // how long an event may stay unacknowledged before it is handed out again

	cursor string // of the search for such events
}

const subscriptionCommands = "+xgroup|create +xreadgroup +xautoclaim +xack"

// Claim returns up to count events that are due again, and up to count new ones.
func (s *Subscription) Claim(ctx context.Context, b *Board, count int) ([]Entry, error) {
	age := strconv.FormatInt(time.Since(s.Since).Milliseconds(), 10)
	retryAfter := strconv.FormatInt(s.RetryAfter.Milliseconds(), 10)
	args := []string{"claim", s.Name, age, cmp.Or(s.cursor, "0-0"), retryAfter, strconv.Itoa(count)}
	reply, err := b.onEvents(ctx, s.Stream, args...).StringSlice()
	if err != nil {
		return nil, b.explain(err, subscriptionCommands)
	}
	s.cursor = reply[0]
	return parseEntries(reply[1:])
}

// Acknowledge says that an event has been dealt with. It may be called concurrently.
func (s *Subscription) Acknowledge(ctx context.Context, b *Board, e Entry) error {
	err := b.onEvents(ctx, s.Stream, "acknowledge", s.Name, e.Position.String()).Err()
	return b.explain(err, subscriptionCommands)
}
