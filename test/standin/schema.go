package main

import (
	"fmt"
	"os"
	"strings"
)

// A field is as much of Kong's schema language as it takes to fill in a config. Ranges, enums and
// cross-field checks are left to real Kong.
type field struct {
	Type          string
	Default       any
	Required      *bool
	Referenceable bool
	Fields        []map[string]field
	Elements      *field
}

// fill returns the value that Kong hands a plugin: defaults applied, vault references resolved and
// nulls removed. A null, unlike a missing value, does not get the default.
func (f field) fill(path string, value any, given bool) (any, error) {
	if !given {
		value = f.Default
		if value == nil && f.Type == "record" && f.Required != nil && *f.Required {
			value = object{}
		}
	}
	switch value := value.(type) {
	case nil:
		if f.Required != nil && *f.Required {
			return nil, fmt.Errorf("%s: required field missing", path)
		}
	case string:
		if variable, ok := f.reference(value); ok {
			return os.Getenv(variable), nil
		}
	case []any:
		if f.Elements != nil {
			return f.Elements.fillEach(path, value)
		}
	case object:
		if f.Type == "record" {
			return f.fillRecord(path, value)
		}
	}
	return value, nil
}

// reference returns the environment variable that value refers to, if it is a vault reference.
func (f field) reference(value any) (variable string, ok bool) {
	text, _ := value.(string)
	name, ok := strings.CutPrefix(text, "{vault://env/")
	return envName(strings.TrimSuffix(name, "}")), ok && f.Referenceable
}

func (f field) fillEach(path string, items []any) (filled []any, err error) {
	filled = make([]any, len(items))
	for i, item := range items {
		filled[i], err = f.fill(fmt.Sprint(path, ".", i+1), item, true)
		if err != nil {
			return nil, err
		}
	}
	return filled, nil
}

func (f field) fillRecord(path string, record object) (object, error) {
	filled, known := object{}, map[string]bool{}
	for _, entry := range f.Fields {
		for name, child := range entry {
			known[name] = true
			value, given := record[name]
			if _, ok := child.reference(value); ok {
				set(filled, "$refs."+name, value)
			}
			value, err := child.fill(path+"."+name, value, given)
			if err != nil {
				return nil, err
			}
			if value != nil {
				filled[name] = value
			}
		}
	}
	for name := range record {
		if !known[name] {
			return nil, fmt.Errorf("%s.%s: unknown field", path, name)
		}
	}
	return filled, nil
}
