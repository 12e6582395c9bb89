package bridge

import (
	"slices"

	"rate-limiting-go/plugin/facts"
)

// A source is the [facts.Source] of the facts in a message.
type source struct {
	pairs   []string // names and values in turn
	missing []facts.Fact
}

// Get implements [facts.Source].
func (s *source) Get(f facts.Fact) string {
	for i := 1; i < len(s.pairs); i += 2 {
		if s.pairs[i-1] == string(f) {
			return s.pairs[i]
		}
	}
	if !slices.Contains(s.missing, f) {
		s.missing = append(s.missing, f)
	}
	return ""
}

// Prefetch implements [facts.Source].
func (*source) Prefetch([]facts.Fact) {}

// Err implements [facts.Source].
func (s *source) Err() error {
	if len(s.missing) > 0 {
		return facts.ErrLater
	}
	return nil
}

// beginsWith reports whether the message begins with these facts.
func (s *source) beginsWith(needs []facts.Fact) bool {
	for i, f := range needs {
		if 2*i+1 >= len(s.pairs) || s.pairs[2*i] != string(f) {
			return false
		}
	}
	return true
}

func (s *source) add(f facts.Fact, value string) { s.pairs = append(s.pairs, string(f), value) }
