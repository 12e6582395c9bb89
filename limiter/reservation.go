package limiter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"rate-limiting-go/limiter/internal/zones"
)

// A Reservation is what one check took for an admitted request. It holds all that is needed to charge the
// real cost later, in this process or, through MarshalBinary, in another that shares the counters.
type Reservation struct {
	Check Check     // its Cost is what was taken
	At    time.Time // when
}

// Reservation returns what checks[i] took, and reports whether it was charged at all. The result shares
// that check's Windows.
func (d *Decision) Reservation(checks []Check, i int) (r Reservation, charged bool) {
	first := slices.IndexFunc(d.Windows, func(s Status) bool { return s.Check == i })
	if first < 0 || !d.Charged(i) {
		return Reservation{}, false
	}
	r = Reservation{Check: checks[i], At: d.Now}
	r.Check.Cost = d.Windows[first].Cost
	r.Check.Partial = false
	return r, true
}

// Settle charges the request's real cost in place of what was reserved; 0 undoes the reservation. Call it
// at most once. See [Store.Adjust].
func (r *Reservation) Settle(s Store, cost int64) error { return r.SettleOnce(s, cost, nil) }

// SettleOnce is Settle for a reservation that another process may be told to settle too, with the same
// receipt. A nil receipt means that none will.
func (r *Reservation) SettleOnce(s Store, cost int64, receipt *Receipt) error {
	units := max(cost, 0) - r.Check.Units()
	if shared, ok := s.(OnceAdjuster); ok && receipt != nil {
		return shared.AdjustOnce(r.Check, r.At, units, receipt)
	}
	return s.Adjust(r.Check, r.At, units)
}

// reservationFormat is the first byte of a marshalled reservation.
const reservationFormat = 1

var errReservation = errors.New("not a marshalled reservation")

// MarshalBinary implements [encoding.BinaryMarshaler].
func (r Reservation) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// AppendBinary implements [encoding.BinaryAppender]. It leaves out the options that settling does not use,
// and stores a Zone by its name.
func (r Reservation) AppendBinary(b []byte) ([]byte, error) {
	c := &r.Check
	zone := ""
	if c.Zone != nil {
		zone = c.Zone.String()
	}
	b = append(b, reservationFormat)
	for _, text := range [...]string{c.Key.Namespace, c.Key.Rule, c.Key.Kind, c.Key.Value, c.Name, zone} {
		b = binary.AppendVarint(b, int64(len(text)))
		b = append(b, text...)
	}
	dryRun := int64(0)
	if c.DryRun {
		dryRun = 1
	}
	b = appendVarints(b, r.At.UnixMilli(), c.Units(), c.Overage, c.Ban.Milliseconds(), int64(c.BillingDay), dryRun)
	b = appendVarints(b, int64(len(c.Windows)))
	for _, w := range c.Windows {
		b = appendVarints(b, int64(w.Algorithm), int64(w.Size/time.Second), w.Limit, w.Burst)
	}
	return b, nil
}

func appendVarints(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. It accepts only a valid check.
func (r *Reservation) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] != reservationFormat {
		return errReservation
	}
	in := varintReader{rest: data[1:]}
	var c Check
	c.Key = Key{Namespace: in.text(), Rule: in.text(), Kind: in.text(), Value: in.text()}
	c.Name = in.text()
	zone := in.text()
	at := time.UnixMilli(in.number())
	c.Cost = in.number()
	c.NoReserve = c.Cost == 0
	c.Overage = in.number()
	c.Ban = time.Duration(in.number()) * time.Millisecond
	c.BillingDay = int(in.number())
	c.DryRun = in.number() == 1
	for range min(in.number(), MaxWindows+1) {
		c.Windows = append(c.Windows, Window{
			Algorithm: Algorithm(in.number()),
			Size:      time.Duration(in.number()) * time.Second,
			Limit:     in.number(),
			Burst:     in.number(),
		})
	}
	if in.damaged || len(in.rest) > 0 {
		return errReservation
	}
	if zone != "" {
		loaded, err := zones.Load(zone)
		if err != nil {
			return fmt.Errorf("a reservation's zone: %w", err)
		}
		c.Zone = loaded
	}
	if err := c.Validate(); err != nil {
		return err
	}
	*r = Reservation{Check: c, At: at}
	return nil
}

// A varintReader takes values off a marshalled reservation. Once that proves damaged, they are zero.
type varintReader struct {
	rest    []byte
	damaged bool
}

func (r *varintReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		*r = varintReader{damaged: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *varintReader) text() string {
	size := r.number()
	if size < 0 || size > int64(len(r.rest)) {
		*r = varintReader{damaged: true}
		return ""
	}
	text := string(r.rest[:size])
	r.rest = r.rest[size:]
	return text
}
