package schema

// A Binding stores a field's value in the Go value that stands for its record. See [Bind].
type Binding func(target any, record Values, name string)

// A Value is what a field reads as. A Record reads as Values, and an Array of Record as []Values.
type Value interface {
	string | bool | int64 | float64 | []string | []int64 | map[string][]string | Values | []Values
}

// Bind returns the binding by which [Values.Fill] stores a field in a T.
func Bind[T any, V Value](store func(target *T, value V)) Binding {
	return func(target any, record Values, name string) {
		if typed, ok := target.(*T); ok {
			store(typed, read[V](record, name))
		}
	}
}

// Fill stores in target each field that is bound to target's type, in the order of their declarations.
// A field that is unset and has no default is left out, so target keeps what it had.
func (v Values) Fill(target any) {
	for i := range v.field.Fields {
		f := &v.field.Fields[i]
		if f.Into != nil && (v.data[f.Name] != nil || f.Default != nil) {
			f.Into(target, v, f.Name)
		}
	}
}

func read[V Value](record Values, name string) V {
	var value V
	switch into := any(&value).(type) {
	case *string:
		*into = record.String(name)
	case *bool:
		*into = record.Bool(name)
	case *int64:
		*into = record.Int(name)
	case *float64:
		*into = record.Number(name)
	case *[]string:
		*into = record.Strings(name)
	case *[]int64:
		*into = record.Ints(name)
	case *map[string][]string:
		*into = record.StringLists(name)
	case *Values:
		*into = record.Record(name)
	case *[]Values:
		*into = record.Records(name)
	}
	return value
}
