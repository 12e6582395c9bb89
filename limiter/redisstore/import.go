package redisstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rate-limiting-go/limiter"
)

// An Import is a count that another limiter has made.
type Import struct {
	Check  limiter.Check // with the one window to charge
	Source string        // names the count and its period, as the other limiter's Redis key would
	At     time.Time     // a time in the window to charge; zero means now
	Total  int64         // what the source has counted so far

	// AtLeast raises the counter to Total and adds nothing on top, for a source that saw the same requests.
	AtLeast bool

	Added int64 // the result: what the counter was charged
}

// Import charges each counter what its source has counted since that source was last imported, so
// running it again adds only what is new. After an error, some imports may have been made.
func (b *Backend) Import(ctx context.Context, imports []Import) error {
	for batch := range slices.Chunk(imports, batchSize) {
		if err := b.importBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (b *Backend) importBatch(ctx context.Context, batch []Import) error {
	sent := make([]*message, len(batch))
	for i := range batch {
		m, err := b.importMessage(&batch[i])
		if err != nil {
			return err
		}
		defer m.free()
		sent[i] = m
	}
	err := b.send(ctx, sent...)
	for i, m := range sent {
		batch[i].Added = m.results.number()
	}
	return err
}

// importMessage sends the source's total as a sequence number, so that the source's dedup record holds the
// total of the last import.
func (b *Backend) importMessage(in *Import) (*message, error) {
	if err := in.Check.Validate(); err != nil {
		return nil, err
	}
	if len(in.Check.Windows) != 1 {
		return nil, fmt.Errorf("%w: an import has one window, not %d", limiter.ErrInvalid, len(in.Check.Windows))
	}
	c := callFor(&in.Check)
	c.Node = limiter.Digest(string(appendField(nil, in.Check.Windows[0])) + " " + in.Source)
	c.Seq = min(max(in.Total, 0), 1<<52)
	if !in.At.IsZero() {
		c.Stamp = in.At.UnixMilli()
	}
	if in.AtLeast {
		return b.newMessage(importRaise, nil, c), nil
	}
	return b.newMessage(importNew, nil, c), nil
}
