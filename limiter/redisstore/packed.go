package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Scripts and Go exchange and store packed values, as Lua's struct library reads them. A number is a big-endian
// float64, a flag is a byte, and a text ends with a zero byte.

const numberSize = 8

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func appendText(b []byte, text string) []byte { return append(append(b, text...), 0) }

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}

// A reader takes packed values off a string. Past its end they are 0.
type reader struct {
	rest  string
	short bool // it has read past the end
}

// take returns the next n bytes, or none if there are fewer.
func (r *reader) take(n int) string {
	if r.short || len(r.rest) < n {
		r.short = true
		return ""
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	b := r.take(1)
	if b == "" {
		return 0
	}
	return b[0]
}

func (r *reader) flag() bool { return r.byte() == 1 }

func (r *reader) number() int64 {
	b := r.take(numberSize)
	if b == "" {
		return 0
	}
	return int64(math.Float64frombits(binary.BigEndian.Uint64([]byte(b))))
}

// sized returns a string that follows its length, in two bytes.
func (r *reader) sized() string {
	high, low := r.byte(), r.byte()
	return r.take(int(high)<<8 | int(low))
}

// end reports an error unless the values have used the string up exactly.
func (r *reader) end() error {
	if r.short || r.rest != "" {
		return fmt.Errorf("a reply from Redis has the wrong length (%d bytes are left over)", len(r.rest))
	}
	return nil
}
