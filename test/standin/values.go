package main

import (
	"fmt"
	"math"

	wire "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// Replies are encoded by hand because Kong sends a client's bytes as they came, and package proto
// refuses a string that is not UTF-8.

// The fields of google.protobuf.Value.
const (
	nullField protowire.Number = iota + 1
	numberField
	stringField
	boolField
	structField
	listField
)

func encodeString(s string) ([]byte, error) { return proto.Marshal(&wire.ByteString{V: []byte(s)}) }

func encodeValue(value any) []byte {
	switch v := value.(type) {
	case string:
		return appendField(nil, stringField, []byte(v))
	case bool:
		return protowire.AppendVarint(protowire.AppendTag(nil, boolField, protowire.VarintType),
			protowire.EncodeBool(v))
	case int:
		return encodeValue(float64(v))
	case int64:
		return encodeValue(float64(v))
	case float64:
		return protowire.AppendFixed64(protowire.AppendTag(nil, numberField, protowire.Fixed64Type),
			math.Float64bits(v))
	case []string:
		return encodeList(v)
	case []any:
		return encodeList(v)
	case object:
		if v != nil {
			return appendField(nil, structField, encodeStruct(v))
		}
	}
	// Kong's null is 1, not 0.
	return protowire.AppendVarint(protowire.AppendTag(nil, nullField, protowire.VarintType), 1)
}

func encodeList[T any](items []T) []byte {
	var list []byte
	for _, item := range items {
		list = appendField(list, 1, encodeValue(item))
	}
	return appendField(nil, listField, list)
}

func encodeStruct(table object) (encoded []byte) {
	for key, value := range table {
		encoded = appendField(encoded, 1, appendField(appendField(nil, 1, []byte(key)), 2, encodeValue(value)))
	}
	return encoded
}

func appendField(b []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), content)
}

// decodeValue loses false, as Kong does.
func decodeValue(value *structpb.Value) any {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_BoolValue:
		if !kind.BoolValue {
			return nil
		}
	case *structpb.Value_StructValue:
		table := object{}
		for key, field := range kind.StructValue.GetFields() {
			if decoded := decodeValue(field); decoded != nil {
				table[key] = decoded
			}
		}
		return table
	}
	return value.AsInterface()
}

// luaString is Lua's tostring, which keeps 14 digits of a number.
func luaString(value any) string {
	if n, isNumber := value.(float64); isNumber {
		return fmt.Sprintf("%.14g", n)
	}
	return fmt.Sprint(value)
}
