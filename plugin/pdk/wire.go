package pdk

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"rate-limiting-go/plugin/facts"
)

// Values are written and read field by field. Writing so spares every request a map of messages.
// Reading so accepts text that is not UTF-8, which a client can send and package proto refuses.

// Field numbers.
const (
	only = 1 // of a String, an Int, a Struct's entries or a ListValue's values

	entryKey, entryValue = 1, 2 // of a Struct's entry, or a KV

	valueNumber, valueString, valueBool, valueStruct, valueList = 2, 3, 4, 5, 6 // of a Value

	exitStatus, exitBody, exitHeaders = 1, 2, 3 // of ExitArgs
)

// A message is an encoded protobuf message. Its methods append a field.
type message []byte

func (m message) nested(field protowire.Number, content message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), content)
}

func (m message) text(field protowire.Number, s string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), s)
}

func (m message) varint(field protowire.Number, n int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) numberValue(n int64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, valueNumber, protowire.Fixed64Type),
		math.Float64bits(float64(n)))
}

func (m message) structValue(entries message) message { return m.nested(valueStruct, entries) }

// entry appends an entry to a Struct.
func (m message) entry(key string, value message) message {
	size := 1 + protowire.SizeBytes(len(key)) + 1 + protowire.SizeBytes(len(value))
	m = protowire.AppendVarint(protowire.AppendTag(m, only, protowire.BytesType), uint64(size))
	return m.text(entryKey, key).nested(entryValue, value)
}

// each calls f with the content of each field: the bytes without their length, or the encoded number.
func (m message) each(f func(protowire.Number, message) error) error {
	for len(m) > 0 {
		field, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		content := m[tagSize:size]
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		if err := f(field, content); err != nil {
			return err
		}
		m = m[size:]
	}
	return nil
}

// field returns the content of a field, or nothing if m lacks it.
func (m message) field(wanted protowire.Number) (found message, err error) {
	err = m.each(func(field protowire.Number, content message) error {
		if field == wanted {
			found = content
		}
		return nil
	})
	return found, err
}

// eachEntry calls f with each entry of the map in the given field.
func (m message) eachEntry(wanted protowire.Number, f func(key []byte, value message) error) error {
	return m.each(func(field protowire.Number, entry message) error {
		if field != wanted {
			return nil
		}
		key, _ := entry.field(entryKey) // the next call meets the same error
		value, err := entry.field(entryValue)
		if err != nil {
			return err
		}
		return f(key, value)
	})
}

// maxDepth bounds how deeply the values that Kong sends may nest.
const maxDepth = 32

var errTooDeep = errors.New("a value from Kong is nested too deeply")

// decode returns a Value as encoding/json would decode it.
func (m message) decode(depth int) (decoded any, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	err = m.each(func(kind protowire.Number, content message) (err error) {
		switch {
		case kind == valueString:
			decoded = string(content)
		case kind == valueBool && len(content) == 1:
			decoded = content[0] != 0
		case kind == valueNumber && len(content) == 8:
			decoded = math.Float64frombits(binary.LittleEndian.Uint64(content))
		case kind == valueStruct:
			table := map[string]any{}
			decoded = table
			err = content.eachEntry(only, func(key []byte, value message) (err error) {
				table[string(key)], err = value.decode(depth + 1)
				return err
			})
		case kind == valueList:
			var list []any
			err = content.each(func(_ protowire.Number, value message) error {
				item, err := value.decode(depth + 1)
				list = append(list, item)
				return err
			})
			decoded = list
		}
		return err
	})
	return decoded, err
}

// texts returns a Value that is a string or a number, or each of those in a list, as text.
func (m message) texts() ([]string, error) {
	decoded, err := m.decode(0)
	list, isList := decoded.([]any)
	if !isList {
		list = []any{decoded}
	}
	var texts []string
	for _, item := range list {
		switch item := item.(type) {
		case string:
			texts = append(texts, item)
		case float64:
			texts = append(texts, facts.Number(item))
		}
	}
	return texts, err
}
