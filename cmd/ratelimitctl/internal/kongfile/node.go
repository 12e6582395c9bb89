package kongfile

import (
	"hash/maphash"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Pairs yields the keys and values of a mapping, and nothing for any other node or for nil.
// To add or remove keys meanwhile, range over a [Copy].
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; IsMapping(mapping) && i < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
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
		return slices.Clip(list.Content)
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
		var reordered map[string]*yaml.Node
		for i := 0; i < len(a.Content); i += 2 {
			other := b.Content[i+1]
			if key := a.Content[i].Value; b.Content[i].Value != key {
				if reordered == nil {
					reordered = valuesOf(b)
				}
				other = reordered[key]
			}
			if !Equal(a.Content[i+1], other) {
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

// Copy returns a tree that can be edited without changing n. It shares the scalars of n, which
// edits replace but never change.
func Copy(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.ScalarNode {
		return n
	}
	c := *n
	c.Anchor = ""
	c.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		c.Content[i] = Copy(child)
	}
	return &c
}

var seed = maphash.MakeSeed()

// Fingerprint returns a number that is the same for [Equal] trees, within one run of the program.
func Fingerprint(n *yaml.Node) uint64 {
	sum := uint64(n.Kind)
	switch {
	case n.Kind == yaml.MappingNode:
		for key, value := range Pairs(n) {
			sum += mix(maphash.String(seed, key.Value), Fingerprint(value))
		}
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			sum = mix(sum, Fingerprint(item))
		}
	case n.Tag != "!!null":
		sum = mix(maphash.String(seed, n.Tag), maphash.String(seed, n.Value))
	}
	return sum
}

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }
