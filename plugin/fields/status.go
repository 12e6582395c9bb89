package fields

import (
	"slices"

	"rate-limiting-go/plugin/schema"
)

// closesConnection lists the statuses that nginx takes as an order to close the connection.
var closesConnection = []int64{408, 444, 499}

// ErrorCodeField declares error_code, which [ResolveErrorCode] reads.
func ErrorCodeField(doc string) schema.Field {
	return schema.Field{
		Name: "error_code", Type: schema.Integer, Must: must{schema.Between(200, 599)}, Doc: doc,
		Invariants: []schema.Invariant{{
			Name:    "status_closes_connection",
			Refusal: "must not be 408, 444 or 499, with which nginx closes the connection and sends no response",
			Instead: "the default status is sent",
			Broken:  func(v schema.Values) bool { return slices.Contains(closesConnection, v.Int("error_code")) },
			Lua: `
		return r.error_code == 408 or r.error_code == 444 or r.error_code == 499`,
		}},
	}
}

// ResolveErrorCode returns error_code, or byDefault if it is unset or would not reach the client.
func ResolveErrorCode(v schema.Values, byDefault int) int {
	if code := v.Int("error_code"); code != 0 && !slices.Contains(closesConnection, code) {
		return int(code)
	}
	return byDefault
}
