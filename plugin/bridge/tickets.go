package bridge

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"sync"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
)

// On the wire, a ticket starts with a serial number, which tells it from those of all other servers too.
const serialSize = 8

const (
	// maxOut bounds the tickets that are remembered, should another plugin's error keep Kong from reporting any.
	maxOut = 1 << 18

	// recentSettled is how many unacknowledged reports are remembered at least. It is more than Lua keeps to resend.
	recentSettled = 1 << 16
)

// tickets knows which tickets are out, so that those of a worker that dies can be taken back. And it knows
// which have come back without Lua acknowledging the answer, because Lua may send those reports again. If it
// sends one to another server, Redis knows it by its receipt.
//
// Settling a ticket needs none of this, so any server can do it.
type tickets struct {
	mu             sync.Mutex
	lastSerial     uint64
	out            map[uint64]issued
	settled, older map[uint64]*limiter.Receipt
}

// issued is a ticket that is out. Of another server's, only the connection is known.
type issued struct {
	conn     *conn
	instance *engine.Instance
	ticket   string
}

func newTickets() *tickets {
	return &tickets{lastSerial: rand.Uint64(), out: map[uint64]issued{}, settled: map[uint64]*limiter.Receipt{}}
}

// issue remembers a ticket, and returns it with its serial number.
func (t *tickets) issue(what issued) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastSerial++
	if len(t.out) < maxOut {
		t.out[t.lastSerial] = what
	}
	var serial [serialSize]byte
	binary.LittleEndian.PutUint64(serial[:], t.lastSerial)
	return string(serial[:]) + what.ticket
}

// cutSerial splits what issue returned. The caller has checked its length.
func cutSerial(numbered string) (serial uint64, ticket string) {
	return binary.LittleEndian.Uint64([]byte(numbered[:serialSize])), numbered[serialSize:]
}

// eachSerial yields the serial numbers that stand in a text one after the other.
func eachSerial(text string) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for ; len(text) >= serialSize; text = text[serialSize:] {
			serial, _ := cutSerial(text)
			if !yield(serial) {
				return
			}
		}
	}
}

// claim notes that a connection's worker holds these tickets, whichever server or connection has issued them.
func (t *tickets) claim(c *conn, serials string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for serial := range eachSerial(serials) {
		what, isOut := t.out[serial]
		if isOut || len(t.out) < maxOut && t.receiptOf(serial) == nil {
			what.conn = c
			t.out[serial] = what
		}
	}
}

// receiptOf returns the receipt of a ticket that has come back, or nil. The caller holds the lock.
func (t *tickets) receiptOf(serial uint64) *limiter.Receipt {
	return cmp.Or(t.settled[serial], t.older[serial])
}

// redeem reports whether the ticket that a receipt names has yet to be settled. The caller then settles it.
func (t *tickets) redeem(receipt *limiter.Receipt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.receiptOf(receipt.ID) != nil {
		return false
	}
	if len(t.settled) == recentSettled {
		t.older = t.settled
		t.settled = map[uint64]*limiter.Receipt{}
	}
	t.settled[receipt.ID] = receipt
	delete(t.out, receipt.ID)
	return true
}

// acknowledge forgets the reports that Lua will not send again.
func (t *tickets) acknowledge(serials string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for serial := range eachSerial(serials) {
		if receipt := t.receiptOf(serial); receipt != nil {
			receipt.Acknowledge()
			delete(t.settled, serial)
		}
	}
}

// recall forgets and returns the tickets that went out on a connection.
func (t *tickets) recall(c *conn) (recalled []issued) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for serial, what := range t.out {
		if what.conn == c {
			recalled = append(recalled, what)
			delete(t.out, serial)
		}
	}
	return recalled
}
