package identity

import (
	"slices"
	"strings"

	"rate-limiting-go/plugin/fields"
)

// A Consumer is an authenticated Kong consumer. The zero value is none.
type Consumer struct {
	ID, Username, CustomID string
	Tags                   []string
}

// InAnyGroup reports whether the consumer is tagged group:NAME with one of the names, which are sorted.
func (c Consumer) InAnyGroup(names []string) bool {
	return slices.ContainsFunc(c.Tags, func(tag string) bool {
		name, isGroup := strings.CutPrefix(tag, fields.GroupPrefix)
		if !isGroup {
			return false
		}
		_, found := slices.BinarySearch(names, name)
		return found
	})
}

func (c Consumer) hasTag(prefix, value string) bool {
	return slices.ContainsFunc(c.Tags, func(tag string) bool {
		rest, ok := strings.CutPrefix(tag, prefix)
		return ok && rest == value
	})
}

// FirstTag returns what follows prefix in the alphabetically first tag that has it.
func (c Consumer) FirstTag(prefix string) string {
	return strings.TrimPrefix(c.firstWith(prefix), prefix)
}

// firstWith returns the alphabetically first tag that starts with prefix and goes on after it.
func (c Consumer) firstWith(prefix string) (first string) {
	for _, tag := range c.Tags {
		if strings.HasPrefix(tag, prefix) && tag != prefix && (first == "" || tag < first) {
			first = tag
		}
	}
	return first
}
