package bridge

import (
	"cmp"
	"encoding/binary"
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

// issued is a ticket that is out.
type issued struct {
	conn     *conn
	call     int64 // the id of the one that it answered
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

// redeem reports whether a ticket has yet to be settled. The caller then settles it. receipt may be nil.
func (t *tickets) redeem(serial uint64, receipt *limiter.Receipt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, recently := t.settled[serial]
	_, earlier := t.older[serial]
	if recently || earlier {
		return false
	}
	if len(t.settled) == recentSettled {
		t.older = t.settled
		t.settled = map[uint64]*limiter.Receipt{}
	}
	t.settled[serial] = receipt
	delete(t.out, serial)
	return true
}

// acknowledge forgets the reports that Lua will not send again, given their serial numbers one after the other.
func (t *tickets) acknowledge(serials string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(serials) >= serialSize {
		var serial uint64
		serial, serials = cutSerial(serials)
		if receipt := cmp.Or(t.settled[serial], t.older[serial]); receipt != nil {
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
