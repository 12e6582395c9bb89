// Package schema declares a Kong plugin's configuration once and derives the rest from it: the
// schema that Kong reads from -dump ([Plugin.KongJSON]) or from the bridge ([Plugin.KongLua]), the
// same verdicts without Kong ([Plugin.Validate]), the values that a plugin server reads
// ([Plugin.Decode]) and the reference page ([Plugin.Reference]).
//
// A [Constraint] or a [Check] is one of Kong's declarative validators, so Kong enforces it by either
// front end. An [Invariant] is code, which the JSON of -dump cannot carry. Only the bridge refuses a
// config that breaks one; without the bridge that config reaches the server, and must run.
package schema

import "slices"

//go:generate go test -run TestLuaSchemasAreCurrent -update

// A Plugin is the declaration of one plugin's config record.
type Plugin struct {
	Name   string
	Fields []Field
	Checks []Check
}

// record returns the config as the field that it is in Kong.
func (p Plugin) record() *Field {
	return &Field{Name: "config", Type: Record, Required: true, Fields: p.Fields, Checks: p.Checks}
}

// WithoutBridge returns the part of the declaration that -dump carries.
func (p Plugin) WithoutBridge() Plugin {
	config := p.record().withoutBridge()
	return Plugin{Name: p.Name, Fields: config.Fields, Checks: config.Checks}
}

func (f Field) withoutBridge() Field {
	all := f.Fields
	f.Fields = nil
	f.Invariants = nil
	for _, child := range all {
		if !child.NeedsBridge {
			f.Fields = append(f.Fields, child.withoutBridge())
		}
	}
	if f.Elements != nil {
		f.Elements = new(f.Elements.withoutBridge())
	}
	return f
}

// A Type is one of Kong's field types.
type Type string

// The types.
const (
	String  Type = "string"
	Integer Type = "integer"
	Number  Type = "number"
	Boolean Type = "boolean"
	Array   Type = "array"
	Map     Type = "map"
	Record  Type = "record"
)

// A Field is one setting. Unless it is Required it accepts null, which means its Default.
type Field struct {
	Name string
	Type Type
	Doc  string // Kong wants 10 to 500 bytes; Markdown code spans are fine

	// Into stores the value for the plugin's use. It is nil for a field that is only accepted.
	Into Binding

	Required bool
	Default  any    // a bool, number, string or []string; nil if absence has a meaning of its own
	IfUnset  string // that meaning, for the reference page

	// Must lists what a value has to satisfy. A String is never empty unless a [Length] allows it.
	Must []Constraint

	// Refusal replaces the message of every constraint in Must.
	Refusal string

	// Referenceable lets a String be a vault reference, which Kong resolves for the server.
	Referenceable bool

	// NeedsBridge leaves the field out of -dump, so that a Kong without the bridge refuses it as
	// unknown. Such a field has no Default, and no [Check] outside it names it.
	NeedsBridge bool

	// Unused leaves the field out of the reference page. It is there so that another plugin's config loads.
	Unused bool

	// Invariants are tested if the field is set. The field is blamed for the first that is broken.
	Invariants []Invariant

	Elements     *Field  // of an Array
	Keys, Values *Field  // of a Map, which holds no Record
	Fields       []Field // of a Record
	Checks       []Check // of a Record
}

// With returns f with more invariants.
func (f Field) With(invariants ...Invariant) Field {
	f.Invariants = slices.Concat(f.Invariants, invariants)
	return f
}

// WithDefault returns f with another Default.
func (f Field) WithDefault(value any) Field {
	f.Default = value
	return f
}

// WhenUnset returns f with another IfUnset.
func (f Field) WhenUnset(meaning string) Field {
	f.IfUnset = meaning
	return f
}

// OnlyByBridge returns f with NeedsBridge.
func (f Field) OnlyByBridge() Field {
	f.NeedsBridge = true
	return f
}

// child returns the field of record f that has the given name, or nil.
func (f *Field) child(name string) *Field {
	for i := range f.Fields {
		if f.Fields[i].Name == name {
			return &f.Fields[i]
		}
	}
	return nil
}

// A Check ties two fields of one record together: when the field If is set and satisfies Is, the
// field Then has to satisfy Must. Like Kong, it is skipped if either holds a vault reference.
type Check struct {
	If string
	Is []Constraint

	// IfUnset turns the condition round: the check applies when the field If is not set.
	IfUnset bool

	Then string
	Must []Constraint // an unset field satisfies all but [Set]

	// Or, in place of Must, asks that Then or this field be set and not empty.
	Or string

	// Refusal says what is wrong and what to write instead. It has to name the fields, because Kong
	// shows it apart from them.
	Refusal string
}

// SameLength returns the checks that the array of numbers then, if set, is as long as the array
// first, which has at most longest entries. Kong can compare a length only with a constant, so
// there is one check for each length.
func SameLength(first, then string, longest int, refusal string) []Check {
	checks := make([]Check, longest)
	for i := range checks {
		// Restating the elements hides the field's own constraints on them, which Kong would
		// otherwise apply here too and then blame on the length.
		length := []Constraint{Length(i+1, i+1), Each(Number)}
		checks[i] = Check{If: first, Is: length, Then: then, Must: length, Refusal: refusal}
	}
	return checks
}
