package schema

import (
	"encoding/json"
	"maps"
	"strings"
)

// An object is a JSON object, as it is decoded from a config or encoded for Kong.
type object = map[string]any

// Protocols are those on which Kong runs an external plugin's HTTP phases.
var Protocols = []string{"grpc", "grpcs", "http", "https"}

// protocolsField has a default because without one decK sees a difference on every sync.
var protocolsField = object{
	"type":        "set",
	"description": "The protocols on which the plugin runs.",
	"required":    true,
	"default":     Protocols,
	"elements":    object{"type": String, "one_of": Protocols},
}

// KongJSON returns the schema as Kong reads it from a plugin server's -dump.
func (p Plugin) KongJSON() json.RawMessage {
	encoded, err := json.Marshal(object{
		"name":   p.Name,
		"fields": []object{{"protocols": protocolsField}, {"config": p.WithoutBridge().record().kong()}},
	})
	if err != nil {
		panic("schema: a default of " + p.Name + " is not JSON: " + err.Error())
	}
	return encoded
}

func (f Field) kong() object {
	def := attributes(f.Must)
	def["type"] = f.Type
	if f.Required || f.Type == Record { // Kong makes a record required unless told otherwise
		def["required"] = f.Required
	}
	if f.Doc != "" {
		def["description"] = f.Doc
	}
	if f.Default != nil {
		def["default"] = f.Default
	}
	if f.Refusal != "" {
		def["err"] = f.Refusal
	}
	if f.Referenceable {
		def["referenceable"] = true
	}
	if f.Elements != nil {
		def["elements"] = f.Elements.kong()
	}
	if f.Type == Map {
		def["keys"] = f.Keys.kong()
		def["values"] = f.Values.kong()
	}
	if f.Type == Record {
		fields := make([]object, len(f.Fields))
		for i, child := range f.Fields {
			fields[i] = object{child.Name: child.kong()}
		}
		def["fields"] = fields
	}
	if len(f.Checks) > 0 {
		checks := make([]object, len(f.Checks))
		for i, c := range f.Checks {
			checks[i] = c.kong()
		}
		def["entity_checks"] = checks
	}
	return def
}

func (c Check) kong() object {
	is := attributes(c.Is)
	is["required"] = true // or null would match
	if c.IfUnset {
		is = Unset.kong
	}
	check := object{
		"if_field": c.If,
		"if_match": is,
		"then_err": strings.ReplaceAll(c.Refusal, "%", "%%"), // Kong uses it as a format
	}
	if c.Or != "" {
		check["then_at_least_one_of"] = []string{c.Then, c.Or}
		return object{"conditional_at_least_one_of": check}
	}
	check["then_field"] = c.Then
	check["then_match"] = attributes(c.Must)
	return object{"conditional": check}
}

func attributes(constraints []Constraint) object {
	all := object{}
	for _, c := range constraints {
		maps.Copy(all, c.kong)
	}
	return all
}
