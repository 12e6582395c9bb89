package bridge

import (
	"bytes"
	"fmt"
	"strconv"

	"rate-limiting-go/plugin/facts"
)

// A "finish" message has these facts too if its verdict asked for the body.
const (
	bodyOffset   facts.Fact = "body_offset"   // where in the body the rest begins
	bodyRest     facts.Fact = "body_rest"     // the bytes that no "body" message has brought
	bodyComplete facts.Fact = "body_complete" // empty if the reply was cut short
)

// A body is the body of a reply that is passing through Kong.
type body struct {
	head, tail []byte
	length     int64 // so far
}

// feed keeps the two ends of the body. Lua leaves bytes out when the server falls behind.
func (b *body) feed(offset int64, piece []byte) {
	if offset > b.length {
		b.tail = b.tail[:0]
	}
	b.length = offset + int64(len(piece))
	if offset == int64(len(b.head)) {
		room := facts.MaxReplyHead
		if bytes.HasPrefix(b.head, gzipMagic) || offset == 0 && bytes.HasPrefix(piece, gzipMagic) {
			room = facts.MaxGzipReply
		}
		forHead := min(len(piece), room-len(b.head))
		b.head = append(b.head, piece[:forHead]...)
		piece = piece[forHead:]
	}
	b.tail = append(b.tail, piece...)
	b.tail = b.tail[max(len(b.tail)-facts.MaxReplyTail, 0):]
}

var gzipMagic = []byte{0x1f, 0x8b}

// bodies holds the bodies that a connection is bringing, by request. Only the goroutine that reads
// the connection uses it.
type bodies map[int64]*body

func (bs bodies) begin(m *message) error {
	if bs[m.id] != nil || len(bs) >= maxOpen {
		return fmt.Errorf("%w: reply %d has begun already, or too many have", errMalformed, m.id)
	}
	bs[m.id] = new(body)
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

// finish returns the facts of a "finish" message, with the two ends of its reply's body.
func (bs bodies) finish(m *message) facts.Source {
	reply := &source{pairs: m.values[1:]}
	offset := reply.Get(bodyOffset)
	if offset == "" {
		return reply
	}
	b := bs[m.id]
	if delete(bs, m.id); b == nil { // the body is short, or went to a server that has gone
		b = new(body)
	}
	at, _ := strconv.ParseInt(offset, 10, 64) // Lua sent a number
	b.feed(at, []byte(reply.Get(bodyRest)))
	reply.pairs = append(reply.pairs,
		string(facts.ReplyHead), string(b.head),
		string(facts.ReplyTail), string(b.tail),
		string(facts.ReplyLength), strconv.FormatInt(b.length, 10),
		string(facts.ReplyComplete), reply.Get(bodyComplete))
	return reply
}

func (bs bodies) close() { clear(bs) }
