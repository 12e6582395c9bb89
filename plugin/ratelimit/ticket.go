package ratelimit

import (
	"encoding/binary"
	"errors"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A bill is a charge that the reply will correct. A ticket holds a request's bills whole, with the terms and
// the prices that applied. So the server keeps nothing meanwhile, and any server settles them alike, whatever
// has become of the config.
type bill struct {
	limiter.Reservation
	onReply   config.OnReply // without what only a request needs
	usual     int64          // the cost of a reply that counts and names none
	replyCost string         // the source of expressions.reply_cost

	// With onReply.Tokens:
	request llm.Request
	isFree  bool
}

// ticketFormat is a ticket's first byte.
const ticketFormat = 3

var errTicket = errors.New("a ticket is damaged, or comes from another release")

// code writes or reads all of a bill but its reservation.
func (b *bill) code(c *ticketCodec) {
	o := &b.onReply
	number(c, &b.usual)
	c.text(&b.replyCost)
	c.flag(&o.HasReserve)
	list(c, &o.Statuses, c.text)
	c.text(&o.CostHeader)
	c.text(&o.CostEntry)

	hasTokens := o.Tokens != nil
	c.flag(&hasTokens)
	if !hasTokens {
		return
	}
	if o.Tokens == nil {
		o.Tokens = &config.LLMTokens{}
	}
	c.price(&o.Tokens.Default)
	list(c, &o.Tokens.Models, func(model *llm.ModelPrice) {
		c.text(&model.Match)
		c.price(&model.Price)
	})
	c.flag(&b.isFree)
	c.text(&b.request.Model)
	c.flag(&b.request.IsStream)
	number(c, &b.request.Prompt)
	number(c, &b.request.Items)
	number(c, &b.request.MaxOutput)
	c.flag(&b.request.Reasons)
}

// appendTo adds the bill to a ticket, which may be empty.
func (b *bill) appendTo(ticket []byte) []byte {
	c := ticketCodec{written: ticket}
	if len(ticket) == 0 {
		c.written = append(c.written, ticketFormat)
	}
	var room [160]byte
	marshalled, _ := b.AppendBinary(room[:0]) // it cannot fail
	c.written = binary.AppendUvarint(c.written, uint64(len(marshalled)))
	c.written = append(c.written, marshalled...)
	b.code(&c)
	return c.written
}

// readTicket returns a ticket's bills.
func readTicket(ticket string) ([]bill, error) {
	if len(ticket) < 2 || ticket[0] != ticketFormat {
		return nil, errTicket
	}
	var bills []bill
	c := ticketCodec{isReading: true, unread: ticket[1:]}
	for c.unread != "" {
		var b bill
		var marshalled string
		c.text(&marshalled)
		b.code(&c)
		if c.isDamaged {
			return nil, errTicket
		}
		err := b.UnmarshalBinary([]byte(marshalled))
		if err != nil {
			return nil, errors.Join(errTicket, err)
		}
		bills = append(bills, b)
	}
	return bills, nil
}

// A ticketCodec either writes the values that it is pointed to, or reads into them. So one function lays out
// a bill for both. Once a ticket proves damaged, it reads zeros.
type ticketCodec struct {
	written []byte

	isReading bool
	unread    string
	isDamaged bool
}

func (c *ticketCodec) fail() {
	c.unread = ""
	c.isDamaged = true
}

// number codes one that is not negative.
func number[N int | int64 | llm.Weight](c *ticketCodec, n *N) {
	if !c.isReading {
		c.written = binary.AppendUvarint(c.written, uint64(*n))
		return
	}
	value, length := binary.Uvarint([]byte(c.unread[:min(len(c.unread), binary.MaxVarintLen64)]))
	if length <= 0 || int64(value) < 0 {
		c.fail()
		return
	}
	c.unread = c.unread[length:]
	*n = N(value)
}

// length codes the length of something that takes at least a byte for each of its parts.
func (c *ticketCodec) length(n int) int {
	number(c, &n)
	if c.isReading && n > len(c.unread) {
		c.fail()
		return 0
	}
	return n
}

func (c *ticketCodec) text(text *string) {
	length := c.length(len(*text))
	if !c.isReading {
		c.written = append(c.written, *text...)
		return
	}
	*text = c.unread[:length]
	c.unread = c.unread[length:]
}

func (c *ticketCodec) flag(flag *bool) {
	n := 0
	if *flag {
		n = 1
	}
	number(c, &n)
	if c.isReading {
		*flag = n == 1
	}
}

func list[T any](c *ticketCodec, entries *[]T, code func(*T)) {
	length := c.length(len(*entries))
	if c.isReading {
		*entries = make([]T, length)
	}
	for i := range *entries {
		code(&(*entries)[i])
	}
}

func (c *ticketCodec) price(p *llm.Price) {
	number(c, &p.Input)
	number(c, &p.CachedInput)
	number(c, &p.CacheWrite)
	number(c, &p.Output)
}
