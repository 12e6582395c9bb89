package schema

import "slices"

// Values are the fields of one valid record, with their defaults. An unset field without a default
// reads as its type's zero value, and so does a [Template] anywhere but in a String.
//
// Reading a field that was not declared, or as another type, is a bug and panics.
type Values struct {
	field    *Field
	data     object
	path     Path
	fromKong bool

	parent   *Values
	earlier  []Values
	problems Problems
	guessed  *bool // if not nil, it is set when a Template is read
}

// Problems returns the mistakes that [Plugin.Decode] or [Plugin.Tolerate] let through. Each says how
// the config is read instead.
func (v Values) Problems() Problems { return v.problems }

// Parent returns the record that holds this one, or that holds the list that it is in.
func (v Values) Parent() Values { return *v.parent }

// Root returns the config record.
func (v Values) Root() Values {
	for v.parent != nil {
		v = *v.parent
	}
	return v
}

// Path returns where the record stands in the config.
func (v Values) Path() Path { return v.path }

// IsTemplate reports whether a path from this record leads to a [Template].
func (v Values) IsTemplate(at Path) bool {
	var value any = v.data
	for _, step := range at {
		switch parent := value.(type) {
		case object:
			value = parent[step.Name]
		case []any:
			value = parent[step.Index]
		}
	}
	return isTemplate(value)
}

// Earlier returns the records before this one in its list.
func (v Values) Earlier() []Values { return v.earlier }

func (v Values) declared(name string) *Field {
	f := v.field.child(name)
	if f == nil {
		panic("schema: no field " + v.path.Field(name).String())
	}
	return f
}

// value returns a field of any type, or else its default.
func (v Values) value(name string) any {
	if value := v.data[name]; value != nil {
		return value
	}
	return v.declared(name).defaultValue()
}

func (v Values) get(name string, t Type) any {
	if v.declared(name).Type != t {
		panic("schema: " + v.path.Field(name).String() + " is not " + t.noun())
	}
	value := v.value(name)
	entries, _ := value.([]any)
	if v.guessed != nil && (isTemplate(value) || slices.ContainsFunc(entries, isTemplate)) {
		*v.guessed = true
	}
	return value
}

func isTemplate(value any) bool {
	_, ok := value.(Template)
	return ok
}

// Has reports whether the field is set or has a default.
func (v Values) Has(name string) bool { return v.get(name, v.declared(name).Type) != nil }

// Unresolved reports whether the field is a vault reference that gave no usable value: Kong failed to
// resolve it, or the value is empty or breaks the field's constraints.
func (v Values) Unresolved(name string) bool {
	return v.fromKong && v.declared(name).Referenceable && isReference(v.data[name])
}

// String returns a String field. One that is [Values.Unresolved] is empty, so that the text of a
// reference never serves as the secret.
func (v Values) String(name string) string {
	if v.Unresolved(name) {
		return ""
	}
	return text(v.get(name, String))
}

// Bool returns a Boolean field.
func (v Values) Bool(name string) bool { return v.get(name, Boolean) == true }

// Int returns an Integer field.
func (v Values) Int(name string) int64 { return whole(v.get(name, Integer)) }

// Number returns a Number field.
func (v Values) Number(name string) float64 {
	n, _ := v.get(name, Number).(float64)
	return n
}

// Strings returns an Array of String.
func (v Values) Strings(name string) []string { return each(v.get(name, Array), text) }

// Ints returns an Array of Integer.
func (v Values) Ints(name string) []int64 { return each(v.get(name, Array), whole) }

// StringLists returns a Map from String to Array of String.
func (v Values) StringLists(name string) map[string][]string {
	entries, _ := v.get(name, Map).(object)
	lists := make(map[string][]string, len(entries))
	for key, list := range entries {
		lists[key] = each(list, text)
	}
	return lists
}

// Record returns a Record field. One that is unset has the defaults of its fields.
func (v Values) Record(name string) Values {
	return v.nested(v.declared(name), v.get(name, Record), v.path.Field(name))
}

// Records returns an Array of Record.
func (v Values) Records(name string) []Values {
	entries, _ := v.get(name, Array).([]any)
	var records []Values
	for i, entry := range entries {
		record := v.nested(v.declared(name).Elements, entry, v.path.Field(name).Entry(i))
		record.earlier = slices.Clip(records)
		records = append(records, record)
	}
	return records
}

func (v Values) nested(f *Field, value any, at Path) Values {
	data, _ := value.(object)
	return Values{field: f, data: data, path: at, fromKong: v.fromKong, parent: &v, guessed: v.guessed}
}

// Extra returns a string that Kong added to the record, such as __plugin_id, or "".
func (v Values) Extra(key string) string { return text(v.data[key]) }

func text(value any) string {
	if t, ok := value.(Template); ok {
		return string(t)
	}
	s, _ := value.(string)
	return s
}

func whole(value any) int64 {
	n, _ := value.(float64)
	return int64(n)
}

func each[T any](array any, convert func(any) T) []T {
	entries, _ := array.([]any)
	var out []T
	for _, entry := range entries {
		out = append(out, convert(entry))
	}
	return out
}
