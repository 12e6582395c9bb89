package identity

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"rate-limiting-go/plugin/facts"
)

// payloadOf returns the JSON in a JWT, or nil.
func payloadOf(token string) []byte {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	// Kong verifies tokens in either base64 alphabet, padded or not.
	payload, err := base64.RawURLEncoding.DecodeString(toRawURL.Replace(parts[1]))
	if err != nil {
		return nil
	}
	return payload
}

// Claims returns the payload of the token that Kong verified, as from [DecodeJSON], or nil.
func (r *Request) Claims() any {
	if r.claims == nil {
		r.claims, _ = DecodeJSON(string(payloadOf(r.Get(facts.Token)))) // one that cannot be read has none
	}
	return r.claims
}

// claims returns the named claims of a JWT, or false if it lacks any. A claim that is not a string
// counts by its JSON.
func claims(token string, names []string) ([]string, bool) {
	var all jsonObject
	err := json.Unmarshal(payloadOf(token), &all)
	if err != nil {
		return nil, false
	}
	values := make([]string, len(names))
	for i, name := range names {
		claim := all.find(name)
		err := json.Unmarshal(claim, &values[i])
		if err != nil {
			values[i] = string(claim)
		}
		if values[i] == "" {
			return nil, false
		}
	}
	return values, true
}

var toRawURL = strings.NewReplacer("+", "-", "/", "_", "=", "")

type jsonObject map[string]json.RawMessage

// find returns the member that a dotted path leads to, or nil. A name may have dots of its own, as
// https://example.com/org does, so longer names are tried first.
func (o jsonObject) find(path string) json.RawMessage {
	if member, ok := o[path]; ok {
		return member
	}
	for dot := strings.LastIndex(path, "."); dot > 0; dot = strings.LastIndex(path[:dot], ".") {
		var nested jsonObject
		err := json.Unmarshal(o[path[:dot]], &nested)
		if err == nil {
			return nested.find(path[dot+1:])
		}
	}
	return nil
}
