package expression

import (
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// kongsNames are Kong's names for functions of standard CEL.
var kongsNames = map[string]string{"starts_with": "startsWith", "ends_with": "endsWith"}

// searchable is the function that the text passes through before a regular expression is run on it. CEL
// counts a call's steps only once it has returned, which for a long body would be seconds too late.
const (
	searchable    = "@searchable"
	maxSearchable = 256 << 10
)

var anyType = cel.TypeParamType("T")

// functions are those beside standard CEL's.
var functions = []cel.EnvOption{
	cel.Function("default", cel.Overload("default", []*cel.Type{anyType, anyType}, anyType,
		cel.OverloadIsNonStrict(), cel.BinaryBinding(orElse))),
	cel.Function("lowerAscii", cel.MemberOverload("lower_ascii", []*cel.Type{cel.StringType}, cel.StringType,
		cel.UnaryBinding(lowerASCII))),
	cel.Function(searchable, cel.Overload("searchable", []*cel.Type{cel.StringType}, cel.StringType,
		cel.UnaryBinding(ifSearchable))),
}

func orElse(value, fallback ref.Val) ref.Val {
	if types.IsError(value) || value == types.NullValue {
		return fallback
	}
	return value
}

func lowerASCII(value ref.Val) ref.Val {
	text, ok := ifSearchable(value).(types.String)
	if !ok {
		return types.WrapErr(ErrTooCostly)
	}
	return types.String(strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, string(text)))
}

func ifSearchable(value ref.Val) ref.Val {
	if text, _ := value.(types.String); len(text) > maxSearchable {
		return types.WrapErr(ErrTooCostly)
	}
	return value
}
