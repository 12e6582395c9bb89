package kongfile

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Pairs yields the keys and values of a mapping, and nothing for any other node or for nil.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if !IsMapping(mapping) {
			return
		}
		for pair := range slices.Chunk(slices.Clone(mapping.Content), 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// IsMapping reports whether n, which may be nil, is a mapping.
func IsMapping(n *yaml.Node) bool { return n != nil && n.Kind == yaml.MappingNode }

// index returns the position of key in mapping.Content, or -1.
func index(mapping *yaml.Node, key string) int {
	for i := 0; IsMapping(mapping) && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Key returns the node of the key itself, or nil.
func Key(mapping *yaml.Node, key string) *yaml.Node {
	if i := index(mapping, key); i >= 0 {
		return mapping.Content[i]
	}
	return nil
}

// Get follows keys through nested mappings. It returns nil for a value that is absent or null.
func Get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := index(n, key)
		if i < 0 || n.Content[i+1].ShortTag() == "!!null" {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

// Text returns the scalar that [Get] finds, or "".
func Text(n *yaml.Node, keys ...string) string {
	if value := Get(n, keys...); value != nil {
		return value.Value
	}
	return ""
}

// Items returns the entries of the sequence that [Get] finds, if it finds one.
func Items(n *yaml.Node, keys ...string) []*yaml.Node {
	if list := Get(n, keys...); list != nil && list.Kind == yaml.SequenceNode {
		return slices.Clone(list.Content)
	}
	return nil
}

// Equal reports whether two trees hold the same data, whatever their style and order of keys.
func Equal(a, b *yaml.Node) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case a.Kind != b.Kind || len(a.Content) != len(b.Content):
		return false
	case a.Kind == yaml.ScalarNode:
		return a.ShortTag() == b.ShortTag() && (a.Value == b.Value || a.ShortTag() == "!!null")
	case a.Kind == yaml.MappingNode:
		for i := 0; i < len(a.Content); i += 2 {
			j := i
			if b.Content[j].Value != a.Content[i].Value {
				j = index(b, a.Content[i].Value)
			}
			if j < 0 || !Equal(a.Content[i+1], b.Content[j+1]) {
				return false
			}
		}
		return true
	}
	return slices.EqualFunc(a.Content, b.Content, Equal)
}

// walk visits n and all below it, parents first.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// Copy returns the data, styles and positions of a tree, without its comments and anchors.
func Copy(n *yaml.Node) *yaml.Node {
	c := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: n.Line, Column: n.Column}
	for _, child := range n.Content {
		c.Content = append(c.Content, Copy(child))
	}
	return c
}
