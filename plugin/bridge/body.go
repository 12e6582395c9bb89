package bridge

import (
	"fmt"
	"strconv"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/llm"
)

// A "finish" message has these facts too if its verdict asked for the body.
const (
	bodyOffset   facts.Fact = "body_offset"   // where in the body the rest begins
	bodyRest     facts.Fact = "body_rest"     // the bytes that no "body" message has brought
	bodyComplete facts.Fact = "body_complete" // empty if the reply was cut short
)

// A body is the body of a reply that is passing through Kong.
type body struct {
	*llm.Reader
	length int64 // so far
}

func newBody(head facts.Source) *body {
	return &body{Reader: llm.NewReader(func(name string) string { return head.Get(facts.ReplyHeader(name)) })}
}

// feed reads the bytes at an offset. Lua leaves bytes out when the server falls behind.
func (b *body) feed(offset int64, piece []byte) {
	b.Skip(offset - b.length)
	b.Feed(piece)
	b.length = offset + int64(len(piece))
}

// bodies holds the bodies that a connection is bringing, by request. Only the goroutine that reads
// the connection uses it.
type bodies map[int64]*body

func (bs bodies) begin(m *message) error {
	if bs[m.id] != nil || len(bs) >= maxOpen {
		return fmt.Errorf("%w: reply %d has begun already, or too many have", errMalformed, m.id)
	}
	bs[m.id] = newBody(&source{pairs: m.values})
	return nil
}

// feed takes the bytes that follow a "body" message out of the frame.
func (bs bodies) feed(m *message, d *decoder) error {
	length, err := strconv.Atoi(m.values[0])
	if err != nil || length < 0 || length > len(d.rest) || bs[m.id] == nil {
		return fmt.Errorf("%w: %.20q bytes of reply %d", errMalformed, m.values[0], m.id)
	}
	bs[m.id].feed(m.slot, d.rest[:length])
	d.rest = d.rest[length:]
	return nil
}

// finish returns the facts of a "finish" message, with the tokens that its reply's body reports.
func (bs bodies) finish(m *message) facts.Source {
	reply := &source{pairs: m.values[1:]}
	offset := reply.Get(bodyOffset)
	if offset == "" {
		return reply
	}
	b := bs[m.id]
	if delete(bs, m.id); b == nil { // the body is short, or went to a server that has gone
		b = newBody(reply)
	}
	at, _ := strconv.ParseInt(offset, 10, 64) // Lua sent a number
	b.feed(at, []byte(reply.Get(bodyRest)))
	if reply.Get(bodyComplete) != "" {
		b.End()
	}
	tokens, basis := b.Close(), facts.Estimated
	if tokens.Final {
		basis = facts.Reported
	}
	reply.pairs = append(reply.pairs,
		string(facts.ReplyInputTokens), strconv.FormatInt(tokens.Input, 10),
		string(facts.ReplyOutputTokens), strconv.FormatInt(tokens.Output, 10),
		string(facts.ReplyTokensBasis), basis)
	return reply
}

func (bs bodies) close() {
	for _, b := range bs {
		b.Close()
	}
}
