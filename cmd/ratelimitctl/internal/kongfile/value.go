package kongfile

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/plugin/schema"
)

// Value returns a tree in the form that [schema.Plugin.Validate] takes. A nil node is null.
func (f *File) Value(n *yaml.Node) any {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml.MappingNode:
		fields := make(map[string]any, len(n.Content)/2)
		for key, value := range Pairs(n) {
			fields[f.Restore(key.Value)] = f.Value(value)
		}
		return fields
	case n.Kind == yaml.SequenceNode:
		entries := make([]any, len(n.Content))
		for i, entry := range n.Content {
			entries[i] = f.Value(entry)
		}
		return entries
	case f.hasTemplate(n):
		return f.fillIn(n)
	}
	return scalarValue(n)
}

// scalarValue reads a scalar by YAML 1.1, as Kong, decK and Kubernetes do: yes and off are booleans.
func scalarValue(n *yaml.Node) any {
	word := strings.ToLower(n.Value)
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool", n.Style == 0 && slices.Contains([]string{"yes", "no", "on", "off"}, word):
		return word == "true" || word == "yes" || word == "on"
	case tag == "!!int", tag == "!!float":
		if whole, err := strconv.ParseInt(n.Value, 0, 64); err == nil {
			return float64(whole)
		}
		var number float64
		if n.Decode(&number) == nil {
			return number
		}
	}
	return n.Value
}

// Locate returns the node in config that path leads to, as a key if it ends at a field. If the path
// leads nowhere it returns the last node on the way, and nil if there is none.
func Locate(config *yaml.Node, path schema.Path) *yaml.Node {
	var found *yaml.Node
	for _, step := range path {
		if i := index(config, step.Name); i >= 0 {
			found = config.Content[i]
			config = config.Content[i+1]
		} else if entries := Items(config); step.Name == "" && step.Index < len(entries) {
			found = entries[step.Index]
			config = entries[step.Index]
		} else {
			break
		}
	}
	return found
}

// At returns the value that path leads to in config, or nil.
func At(config *yaml.Node, path schema.Path) *yaml.Node {
	for _, step := range path {
		switch entries := Items(config); {
		case step.Name != "":
			config = Get(config, step.Name)
		case step.Index < len(entries):
			config = entries[step.Index]
		default:
			return nil
		}
	}
	return config
}
