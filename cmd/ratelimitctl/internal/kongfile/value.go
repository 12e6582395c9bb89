package kongfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/plugin/schema"
)

// templates are a file's decK templates. decK fills them in before it parses, so they need not be
// valid YAML; while the file is a tree, a word that is valid anywhere stands in for each.
type templates []string

var (
	template    = regexp.MustCompile(`\$\{\{.*?\}\}`)
	placeholder = regexp.MustCompile(`__decK_template_(\d+)__`)
	envTemplate = regexp.MustCompile(`^\$\{\{-?\s*env\s+"(\w+)"\s*(?:\|\s*to(?:Int|Bool|Float)\s*)?-?\}\}$`)
)

func (t *templates) hide(text string) string {
	numbers := map[string]int{}
	return template.ReplaceAllStringFunc(text, func(found string) string {
		if _, seen := numbers[found]; !seen {
			numbers[found], *t = len(*t), append(*t, found)
		}
		return fmt.Sprintf("__decK_template_%d__", numbers[found])
	})
}

// Restore puts the file's decK templates back into text that was taken from its nodes.
func (f *File) Restore(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		if i, err := strconv.Atoi(placeholder.FindStringSubmatch(found)[1]); err == nil && i < len(f.templates) {
			return f.templates[i]
		}
		return found
	})
}

// Value returns a tree in the form that [schema.Plugin.Validate] takes. A nil node is null.
func (f *File) Value(n *yaml.Node) any {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for key, value := range Pairs(n) {
			fields[key.Value] = f.Value(value)
		}
		return fields
	case n.Kind == yaml.SequenceNode:
		entries := make([]any, len(n.Content))
		for i, entry := range n.Content {
			entries[i] = f.Value(entry)
		}
		return entries
	case f.Restore(n.Value) != n.Value:
		return f.fillIn(n)
	}
	return scalarValue(n)
}

// fillIn returns a scalar with its templates filled in, or a Template if one of them cannot be.
func (f *File) fillIn(n *yaml.Node) any {
	text, complete := f.Restore(n.Value), f.Env != nil
	filled := template.ReplaceAllStringFunc(text, func(found string) (value string) {
		name := envTemplate.FindStringSubmatch(found)
		if complete = complete && name != nil; complete {
			value, complete = f.Env(name[1])
		}
		return value
	})
	if !complete {
		return schema.Template(text)
	}
	var parsed yaml.Node
	if n.Style == 0 && yaml.Unmarshal([]byte(filled), &parsed) == nil {
		if len(parsed.Content) == 0 {
			return nil
		}
		return (&File{}).Value(Copy(parsed.Content[0]))
	}
	return filled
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
			found, config = config.Content[i], config.Content[i+1]
		} else if entries := Items(config); step.Name == "" && step.Index < len(entries) {
			found, config = entries[step.Index], entries[step.Index]
		} else {
			break
		}
	}
	return found
}

// IsTemplate reports whether n, which may be nil, is a scalar whose value only decK will know.
func (f *File) IsTemplate(n *yaml.Node) bool {
	if n == nil || n.Kind != yaml.ScalarNode {
		return false
	}
	_, open := f.Value(n).(schema.Template)
	return open
}
