package schema

import "slices"

// An Invariant is a condition on a record that Kong's declarative validators cannot express. It is
// written in Go and in Lua, side by side, and tested only once the rest of the config is valid.
type Invariant struct {
	Name    string // of the Lua function
	Refusal string // what is wrong with the field, and what to write
	Instead string // how a server reads a config that breaks it

	// Broken is given the record that holds the field.
	Broken func(record Values) bool

	// Lua is the body of the same function. The record is r, with defaults filled in and nil for null.
	// r.parent and r.earlier are as in [Values], and any(list, f) reports whether f(entry, index) is
	// true for some entry.
	Lua string
}

// testInvariants tests those of record and of every record in it.
func (v *validator) testInvariants(record Values) {
	for i := range record.field.Fields {
		f := &record.field.Fields[i]
		if record.data[f.Name] == nil {
			continue
		}
		if first := slices.IndexFunc(f.Invariants, record.breaks); first >= 0 {
			v.report(record.path.Field(f.Name), f.Invariants[first])
		}

		switch {
		case f.Type == Record:
			v.testInvariants(record.Record(f.Name))
		case f.Type == Array && f.Elements.Type == Record:
			for _, entry := range record.Records(f.Name) {
				v.testInvariants(entry)
			}
		}
	}
}

func (v *validator) report(at Path, broken Invariant) {
	if v.tolerant {
		v.tolerated = append(v.tolerated, Problem{at, broken.Refusal, "until then, " + broken.Instead})
	} else {
		v.refuse(at, broken.Refusal, "")
	}
}

// breaks reports whether v is sure to break the invariant. It is not if the answer rests on a Template.
func (v Values) breaks(invariant Invariant) bool {
	*v.guessed = false
	return invariant.Broken(v) && !*v.guessed
}
