package schema

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// A Template is a value that a tool such as decK fills in later. It is valid for any field.
type Template string

// Validate gives the verdict of a Kong with the bridge on a config, which is made of what
// [encoding/json] decodes into an interface, and of Templates. The error is [Problems].
//
// In a [Check], null counts as the field's default, as it will on the server; to Kong it is unset.
func (p Plugin) Validate(config any) (Values, error) {
	return (&validator{}).run(p, config)
}

// Tolerate is [Plugin.Validate] for a config that may be running already. Like a plugin server, it
// accepts one that breaks an [Invariant], and lists that in [Values.Problems].
func (p Plugin) Tolerate(config any) (Values, error) {
	return (&validator{tolerant: true}).run(p, config)
}

// A validator walks a config, collecting problems and building a copy of the values that are set.
type validator struct {
	fromKong bool // the config is what Kong sends to a server, not what a user wrote
	tolerant bool // a broken invariant is no reason to refuse it

	problems, tolerated Problems
}

func (v *validator) run(p Plugin, config any) (Values, error) {
	if config == nil {
		config = object{}
	}
	root := p.record()
	filled, _ := v.value(root, config, nil).(object)
	if len(v.problems) > 0 {
		return Values{}, v.problems
	}
	values := Values{field: root, data: filled, fromKong: v.fromKong, guessed: new(bool)}
	v.testInvariants(values)
	if len(v.problems) > 0 {
		return Values{}, v.problems
	}
	values.problems = v.tolerated
	values.guessed = nil
	return values, nil
}

func (v *validator) refuse(at Path, message, suggestion string) {
	v.problems = append(v.problems, Problem{Path: at, Message: message, Suggestion: suggestion})
}

// value checks one value and returns its copy, or nil if it is null or is refused.
func (v *validator) value(f *Field, value any, at Path) any {
	value = asKongReads(f, value)
	if value == nil {
		if f.Required || f.Name == "" { // an entry of a list or a map has no name
			v.refuse(at, "is required", "")
		}
		return nil
	}
	if f.isOpen(value) {
		return value
	}
	if !f.Type.admits(value) {
		v.refuse(at, "must be "+f.Type.noun(), suggestType(f, value))
		return nil
	}
	if !v.meets(f, value, at) {
		return nil
	}
	switch value := value.(type) {
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = v.value(f.Elements, entry, at.Entry(i))
		}
		return entries
	case object:
		if f.Type == Map {
			return v.entries(f, value, at)
		}
		return v.record(f, value, at)
	}
	return value
}

// entries checks the keys and values of a map.
func (v *validator) entries(f *Field, given object, at Path) object {
	filled := object{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		entry := at.Field(cmp.Or(key, `""`))
		v.meets(f.Keys, key, entry)
		filled[key] = v.value(f.Values, given[key], entry)
	}
	return filled
}

// meets reports whether value satisfies the constraints of f, and refuses it otherwise.
func (v *validator) meets(f *Field, value any, at Path) bool {
	for _, c := range f.Must {
		// Kong has measured the text already. Decoding JSON lengthens one that is not UTF-8.
		if c.holds(value) || v.fromKong && c.bound && f.Type == String {
			continue
		}
		message := f.Refusal
		if message == "" {
			message = "must be " + c.describe(f.Type)
		}
		word, _ := value.(string)
		v.refuse(at, message, DidYouMean(word, c.choices))
		return false
	}
	if value == "" && !slices.ContainsFunc(f.Must, func(c Constraint) bool { return c.bound }) {
		v.refuse(at, "must not be empty", "")
		return false
	}
	return true
}

func (v *validator) record(f *Field, given object, at Path) object {
	filled := make(object, len(given))
	var unknown, refused []string
	for name, value := range given {
		switch {
		case f.child(name) != nil:
		case v.fromKong:
			filled[name] = value
		default:
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	for _, name := range unknown {
		v.refuse(at.Field(cmp.Or(name, `""`)), "unknown field", suggestField(f, name))
	}

	for i := range f.Fields {
		child := &f.Fields[i]
		value := given[child.Name]
		if v.fromKong && child.Referenceable {
			value = v.fromVault(child, given, at.Field(child.Name))
		}
		if value == nil && !child.Required {
			continue
		}
		before := len(v.problems)
		filled[child.Name] = v.value(child, value, at.Field(child.Name))
		if len(v.problems) > before {
			refused = append(refused, child.Name)
		}
	}

	for i := range f.Checks {
		c := &f.Checks[i]
		if !slices.ContainsFunc(refused, c.reads) && !v.passes(c, Values{field: f, data: filled}) {
			v.refuse(at.Field(c.Then), c.Refusal, "")
			refused = append(refused, c.Then)
		}
	}
	return filled
}

func (c *Check) reads(name string) bool { return name == c.If || name == c.Then || name == c.Or }

// passes applies c to a record's valid values. Kong skips a check that reads a vault reference, so a
// server cannot insist on one that may have.
func (v *validator) passes(c *Check, record Values) bool {
	isOpen := func(name string) bool {
		f, value := record.field.child(name), record.data[name]
		return value != nil && (f.isOpen(value) || v.fromKong && f.Referenceable)
	}
	switch condition := record.value(c.If); {
	case (condition == nil) != c.IfUnset, !satisfies(condition, c.Is), isOpen(c.If), isOpen(c.Then), isOpen(c.Or):
		return true
	case c.Or != "":
		return length(record.value(c.Then))+length(record.value(c.Or)) > 0
	}
	return satisfies(record.value(c.Then), c.Must)
}

// asKongReads applies two accidents of Lua: an empty table is both an array and a record, and false
// in place of a record is null.
func asKongReads(f *Field, value any) any {
	switch v := value.(type) {
	case object:
		if f.Type == Array && len(v) == 0 {
			return []any{}
		}
	case []any:
		if (f.Type == Record || f.Type == Map) && len(v) == 0 {
			return object{}
		}
	case bool:
		if f.Type == Record && !v {
			return nil
		}
	}
	return value
}

// isOpen reports whether value only stands for a value of f that is not known yet.
func (f *Field) isOpen(value any) bool {
	return isTemplate(value) || f.Referenceable && isReference(value)
}

func isReference(value any) bool {
	s, _ := value.(string)
	return strings.HasPrefix(s, "{vault://") && strings.HasSuffix(s, "}")
}

// defaultValue returns f.Default as JSON would decode it.
func (f *Field) defaultValue() any {
	switch d := f.Default.(type) {
	case int:
		return float64(d)
	case []string:
		entries := make([]any, len(d))
		for i, s := range d {
			entries[i] = s
		}
		return entries
	}
	return f.Default
}

func (t Type) admits(value any) bool {
	switch v := value.(type) {
	case string:
		return t == String
	case bool:
		return t == Boolean
	case float64:
		return t == Number || t == Integer && v == math.Floor(v) && !math.IsInf(v, 0)
	case []any:
		return t == Array
	case object:
		return t == Record || t == Map
	}
	return false
}

func (t Type) noun() string {
	return map[Type]string{
		String: "a string", Integer: "a whole number", Number: "a number",
		Boolean: "true or false", Array: "a list", Map: "a mapping", Record: "a mapping of fields",
	}[t]
}
