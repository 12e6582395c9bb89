package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"rate-limiting-go/plugin/facts"
)

// This file has the part of LuaJIT's serialization format that the protocol uses.

// Tags. That of a string is tagString plus its length.
const (
	tagFalse  = 0x01
	tagTrue   = 0x02
	tagInt    = 0x06
	tagNumber = 0x07
	tagMap    = 0x09
	tagList   = 0x0c // its count is one more than its length
	tagString = 0x20
)

// A count takes one byte below oneByte, two below twoBytes, and otherwise five.
const oneByte, twoBytes = 0xe0, 0x1fe0

// An encoder is a sequence of values. Its methods append one, or the start of one.
type encoder []byte

func (e encoder) count(n int) encoder {
	switch {
	case n < oneByte:
		return append(e, byte(n))
	case n < twoBytes:
		return append(e, oneByte|byte((n-oneByte)>>8), byte(n-oneByte))
	}
	return binary.LittleEndian.AppendUint32(append(e, 0xff), uint32(n))
}

func (e encoder) text(s string) encoder { return append(e.count(tagString+len(s)), s...) }

func (e encoder) number(n int64) encoder {
	return binary.LittleEndian.AppendUint64(append(e, tagNumber), math.Float64bits(float64(n)))
}

// digits appends a number as text.
func (e encoder) digits(n int64) encoder {
	start := len(e)
	e = strconv.AppendInt(append(e, 0), n, 10)
	e[start] = byte(tagString + len(e) - start - 1)
	return e
}

// list starts a list of n values.
func (e encoder) list(n int) encoder { return append(e, tagList).count(n + 1) }

// table starts a map of n keys, each followed by its value.
func (e encoder) table(n int) encoder { return append(e, tagMap).count(n) }

// A mapEncoder appends a map whose keys are counted as they come. It has room for fewer than oneByte.
type mapEncoder struct {
	e       encoder
	countAt int
}

func (e encoder) newMap() mapEncoder {
	e = e.table(0)
	return mapEncoder{e: e, countAt: len(e) - 1}
}

// key appends a key. The caller appends its value to the result, and stores that in m.e.
func (m *mapEncoder) key(name string) encoder {
	m.e[m.countAt]++
	return m.e.text(name)
}

func (m *mapEncoder) number(name string, n int64) { m.e = m.key(name).number(n) }

// text appends an entry, unless value is empty.
func (m *mapEncoder) text(name, value string) {
	if value != "" {
		m.e = m.key(name).text(value)
	}
}

// flag appends an entry, unless value is false.
func (m *mapEncoder) flag(name string, value bool) {
	if value {
		m.e = append(m.key(name), tagTrue)
	}
}

func appendTexts[S ~string](e encoder, texts []S) encoder {
	e = e.list(len(texts))
	for _, s := range texts {
		e = e.text(string(s))
	}
	return e
}

var errMalformed = errors.New("malformed frame")

// A message is what Lua sends.
type message struct {
	kind     string
	id, slot int64
	values   []string
}

func (m *message) unexpected() error {
	return fmt.Errorf("%w: a %.20q message for slot %d with %d values", errMalformed, m.kind, m.slot, len(m.values))
}

// A decoder reads the messages of a frame. After an error it reads only zeros.
type decoder struct {
	rest  []byte
	err   error
	spans []span // of the message in hand
}

// A span says where in a message a string lies, or else holds a value of another type as text.
type span struct {
	start, end int
	text       string
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.rest = nil
		d.err = fmt.Errorf("%w: %s", errMalformed, fmt.Sprintf(format, args...))
	}
}

var zeros [8]byte

// fixed returns the next n bytes, for n up to 8.
func (d *decoder) fixed(n int) (b []byte) {
	if len(d.rest) < n {
		d.fail("it ends inside a message")
		return zeros[:n]
	}
	b = d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) count() int {
	switch first := int(d.fixed(1)[0]); {
	case first < oneByte:
		return first
	case first < 0xff:
		return (first&0x1f)<<8 + int(d.fixed(1)[0]) + oneByte
	}
	return int(binary.LittleEndian.Uint32(d.fixed(4)))
}

func (d *decoder) number(tag int) float64 {
	switch tag {
	case tagInt:
		return float64(int32(binary.LittleEndian.Uint32(d.fixed(4))))
	case tagNumber:
		return math.Float64frombits(binary.LittleEndian.Uint64(d.fixed(8)))
	}
	d.fail("a value has the tag %#x", tag)
	return 0
}

// value reads a value of a message that began when so many bytes were left.
func (d *decoder) value(began int) span {
	switch tag := d.count(); {
	case tag == tagFalse:
		return span{}
	case tag < tagString:
		return span{text: facts.Number(d.number(tag))}
	case tag-tagString > len(d.rest):
		d.fail("it ends inside a string")
		return span{}
	default:
		start := began - len(d.rest)
		d.rest = d.rest[tag-tagString:]
		return span{start: start, end: start + tag - tagString}
	}
}

// maxValues is far more than the facts that any config reads.
const maxValues = 4096

// next reads a message into m, whose memory it reuses. Its strings are parts of one copy of the message.
func (d *decoder) next(m *message) error {
	raw := d.rest
	const header = 3
	tag, length := d.count(), d.count()-1
	if tag != tagList || length < header || length > maxValues {
		d.fail("a message is no list of %d to %d values", header, maxValues)
		return d.err
	}
	kind := d.value(len(raw))
	m.id = int64(d.number(d.count()))
	m.slot = int64(d.number(d.count()))
	d.spans = d.spans[:0]
	for range length - header {
		d.spans = append(d.spans, d.value(len(raw)))
	}
	if d.err != nil {
		return d.err
	}

	whole := string(raw[:len(raw)-len(d.rest)])
	m.kind = whole[kind.start:kind.end]
	m.values = m.values[:0]
	for _, s := range d.spans {
		if s.text == "" {
			s.text = whole[s.start:s.end]
		}
		m.values = append(m.values, s.text)
	}
	return nil
}
