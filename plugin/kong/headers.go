package kong

import (
	"strconv"
	"strings"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/encoding/protowire"
)

// Headers travel as a google.protobuf.Struct. They are written and read field by field: writing, to
// spare every request a map of messages, and reading, because a client's values need not be UTF-8.
const (
	structEntry = 1 // in Struct
	entryKey    = 1 // in a Struct's entry
	entryValue  = 2
	valueString = 3 // in Value
	valueList   = 6
)

// Headers are response headers. The zero value is empty.
type Headers struct {
	encoded []byte
}

// Reset empties h and keeps its memory.
func (h *Headers) Reset() { h.encoded = h.encoded[:0] }

// Add adds a header that h does not have yet.
func (h *Headers) Add(name, value string) {
	field := func(n int) int { return 1 + protowire.SizeBytes(n) }
	b := protowire.AppendTag(h.encoded, structEntry, protowire.BytesType)
	b = protowire.AppendVarint(b, uint64(field(len(name))+field(field(len(value)))))
	b = protowire.AppendString(protowire.AppendTag(b, entryKey, protowire.BytesType), name)
	b = protowire.AppendVarint(protowire.AppendTag(b, entryValue, protowire.BytesType), uint64(field(len(value))))
	h.encoded = protowire.AppendString(protowire.AppendTag(b, valueString, protowire.BytesType), value)
}

// AddInt adds a header whose value is a number.
func (h *Headers) AddInt(name string, value int64) {
	var digits [20]byte
	h.Add(name, string(strconv.AppendInt(digits[:0], value, 10)))
}

// HeaderVar returns the nginx variable that holds a request header. It has all the header's values,
// joined, however many other headers come first; kong.request.get_header misses some.
func HeaderVar(name string) string {
	return "http_" + strings.ReplaceAll(strings.ToLower(name), "-", "_")
}

// AskHeaderValues queues the reading of each value behind a [HeaderVar], as far as they are among
// the request's first 1000 headers, which is the most that Kong will list.
func (e *Event) AskHeaderValues(variable string, values *[]string) {
	var collect func(protowire.Number, []byte) error
	collect = func(kind protowire.Number, content []byte) error {
		switch kind {
		case valueString:
			*values = append(*values, string(content))
		case valueList:
			return eachField(content, func(_ protowire.Number, value []byte) error { return eachField(value, collect) })
		}
		return nil
	}
	e.begin("kong.request.get_headers", func(frame []byte) error {
		return eachField(frame, func(_ protowire.Number, entry []byte) error {
			var name, value []byte
			err := eachField(entry, func(part protowire.Number, content []byte) error {
				if part == entryKey {
					name = content
				} else {
					value = content
				}
				return nil
			})
			if err != nil || HeaderVar(string(name)) != variable {
				return err
			}
			return eachField(value, collect)
		})
	})
	e.conn.writeMessage(&pb.Int{V: 1000})
}

// eachField calls f with each length-delimited field of a protobuf message.
func eachField(message []byte, f func(protowire.Number, []byte) error) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			content, _ := protowire.ConsumeBytes(message[tagSize:])
			if err := f(number, content); err != nil {
				return err
			}
		}
		message = message[size:]
	}
	return nil
}
