package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Constraint is a condition on a value, in three forms that mean the same: Kong's validator
// attributes, a predicate, and words.
type Constraint struct {
	kong    object
	holds   func(value any) bool // value has the field's type and is not null
	wants   string               // completes "must be"
	choices []string             // of OneOf, for suggestions and the reference page
	bound   bool                 // wants is a count, to be followed by its unit
	nonNull bool
}

// Set refuses an unset field. It is for the Must of a [Check].
var Set = Constraint{kong: object{"ne": nil}, holds: func(any) bool { return true }, wants: "set", nonNull: true}

// Unset refuses every value.
var Unset = Constraint{kong: object{"eq": nil}, holds: func(any) bool { return false }, wants: "unset"}

// True admits a Boolean that is on.
var True = Constraint{kong: object{"eq": true}, holds: func(v any) bool { return v == true }, wants: "true"}

// OneOf admits the given strings.
func OneOf[S ~string](choices ...S) Constraint {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = string(c)
	}
	return Constraint{
		kong:    object{"one_of": names},
		holds:   func(v any) bool { return slices.Contains(names, v.(string)) },
		wants:   "one of " + strings.Join(names, ", "),
		choices: names,
	}
}

// Among is [OneOf] for more choices than a message can list; what describes them. The field needs a Refusal.
func Among(what string, choices []string) Constraint {
	c := OneOf(choices...)
	c.wants = what
	c.choices = nil
	return c
}

// Between admits the numbers from least to most.
func Between(least, most float64) Constraint {
	return Constraint{
		kong:  object{"between": []float64{least, most}},
		holds: func(v any) bool { return least <= v.(float64) && v.(float64) <= most },
		wants: fmt.Sprintf("from %s to %s", formatNumber(least), formatNumber(most)),
	}
}

// Above admits the numbers greater than n.
func Above(n float64) Constraint {
	return Constraint{
		kong:  object{"gt": n},
		holds: func(v any) bool { return v.(float64) > n },
		wants: "above " + formatNumber(n),
	}
}

// Not admits every number but n.
func Not(n float64) Constraint {
	return Constraint{
		kong:  object{"ne": n},
		holds: func(v any) bool { return v != n },
		wants: "other than " + formatNumber(n),
	}
}

// Length bounds the bytes of a String or the entries of an Array or a Map.
func Length(least, most int) Constraint {
	c := Constraint{
		kong:  object{"len_min": least, "len_max": most},
		holds: func(v any) bool { return least <= length(v) && length(v) <= most },
		wants: fmt.Sprintf("%d to %d", least, most),
		bound: true,
	}
	switch least {
	case most:
		c.kong = object{"len_eq": most}
		c.wants = strconv.Itoa(most)
	case 0:
		c.wants = fmt.Sprintf("at most %d", most)
	}
	return c
}

// Contains admits the arrays that hold s.
func Contains[S ~string](s S) Constraint {
	return Constraint{
		kong:  object{"contains": s},
		holds: func(v any) bool { return slices.Contains(v.([]any), any(string(s))) },
		wants: "a list with " + string(s),
	}
}

// Each admits the arrays whose entries, of type t, all satisfy must. It is for a [Check]; a field
// declares its Elements.
func Each(t Type, must ...Constraint) Constraint {
	entry := Field{Type: t, Must: must}
	return Constraint{
		kong: object{"elements": entry.kong()},
		holds: func(v any) bool {
			return !slices.ContainsFunc(v.([]any), func(e any) bool { return !satisfies(e, must) })
		},
		wants: "a list of valid entries",
	}
}

// Matches admits the strings that match one of the patterns; what describes them, as in "a header name".
//
// Kong reads a pattern as Lua does and this package as [regexp] does, so it has to keep to what the
// two share: ^, $, literal letters and digits, and ASCII classes in brackets followed by *, + or ?.
// A literal dot is [.], and a percent sign is [%%].
func Matches(what string, patterns ...string) Constraint {
	re := regexp.MustCompile(strings.Join(patterns, "|"))
	return Constraint{
		kong:  object{"match_any": object{"patterns": patterns, "err": "must be " + what}},
		holds: func(v any) bool { return re.MatchString(v.(string)) },
		wants: what,
	}
}

// Avoids admits the strings that match none of the patterns, which are written as for [Matches].
func Avoids(what string, patterns ...string) Constraint {
	re := regexp.MustCompile(strings.Join(patterns, "|"))
	list := make([]object, len(patterns))
	for i, p := range patterns {
		list[i] = object{"pattern": p, "err": "must be " + what}
	}
	return Constraint{
		kong:  object{"match_none": list},
		holds: func(v any) bool { return !re.MatchString(v.(string)) },
		wants: what,
	}
}

// describe completes "must be" for a field of type t.
func (c Constraint) describe(t Type) string {
	switch {
	case c.bound && t != String:
		return c.wants + " entries long"
	case c.bound:
		return c.wants + " bytes long"
	}
	return c.wants
}

// satisfies reports whether value, which has its field's type or is null, meets every constraint.
func satisfies(value any, must []Constraint) bool {
	if _, open := value.(Template); open {
		return true
	}
	return !slices.ContainsFunc(must, func(c Constraint) bool {
		if value == nil {
			return c.nonNull
		}
		return !c.holds(value)
	})
}

// length returns the size of a string, an array or a map, and zero for anything else.
func length(value any) int {
	switch v := value.(type) {
	case string:
		return len(v)
	case []any:
		return len(v)
	case object:
		return len(v)
	}
	return 0
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
