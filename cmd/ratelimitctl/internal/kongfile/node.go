package kongfile

import (
	"iter"
	"slices"
	"strings"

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

// Snapshot returns a function that undoes all later edits to the tree.
func Snapshot(tree *yaml.Node) (restore func()) {
	saved := map[*yaml.Node]yaml.Node{}
	walk(tree, func(n *yaml.Node) {
		was := *n
		was.Content = slices.Clone(n.Content)
		saved[n] = was
	})
	return func() {
		for n, was := range saved {
			*n = was
		}
	}
}

// NewScalar returns the node for a string, number or boolean.
func NewScalar[T string | int64 | bool](value T) *yaml.Node {
	var n yaml.Node
	_ = n.Encode(value) // which cannot fail for these types
	n.Line, n.Column = 0, 0
	return &n
}

// NewList returns a sequence that is written on one line.
func NewList(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: items}
}

// NewMapping returns an empty mapping.
func NewMapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

// Set gives key a value. An existing key keeps its place and comments; a new one goes last.
func Set(mapping *yaml.Node, key string, value *yaml.Node) {
	i := index(mapping, key)
	if i < 0 {
		mapping.Content = append(mapping.Content, NewScalar(key), value)
		return
	}
	old := mapping.Content[i+1]
	if value.Kind == yaml.ScalarNode {
		value.LineComment = joinComments(value.LineComment, old.LineComment)
	} else {
		mapping.Content[i].HeadComment = joinComments(mapping.Content[i].HeadComment, old.LineComment)
	}
	if value.ShortTag() == "!!str" && old.ShortTag() == "!!str" && value.Style == 0 {
		value.Style = old.Style
	}
	mapping.Content[i+1] = value
}

// SetBefore is [Set], but puts a new key before the key next if there is one.
func SetBefore(mapping *yaml.Node, next, key string, value *yaml.Node) {
	at := index(mapping, next)
	if at < 0 || index(mapping, key) >= 0 {
		Set(mapping, key, value)
		return
	}
	mapping.Content = slices.Insert(mapping.Content, at, NewScalar(key), value)
}

// Mapping returns the mapping under key, which it adds if the key is absent or null.
func Mapping(parent *yaml.Node, key string) *yaml.Node {
	if Get(parent, key) == nil {
		Set(parent, key, NewMapping())
	}
	return Get(parent, key)
}

// Append adds item to the sequence under key, which it adds if the key is absent or null.
func Append(parent *yaml.Node, key string, item *yaml.Node) {
	if len(Items(parent, key)) == 0 {
		Set(parent, key, &yaml.Node{Kind: yaml.SequenceNode})
	}
	list := Get(parent, key)
	list.Content = append(list.Content, item)
}

// Delete removes key. Comments on and under it move to a neighbour.
func Delete(mapping *yaml.Node, key string) {
	if i := index(mapping, key); i >= 0 {
		cut(mapping, i, 2)
	}
}

// DeleteItem removes item from the sequence under key, and the key with its last item. Comments
// move to a neighbour.
func DeleteItem(parent *yaml.Node, key string, item *yaml.Node) {
	switch i := slices.Index(Items(parent, key), item); {
	case i < 0:
	case len(Get(parent, key).Content) == 1:
		Delete(parent, key)
	default:
		cut(Get(parent, key), i, 1)
	}
}

// cut removes one entry of a collection whose entries are width nodes wide.
func cut(parent *yaml.Node, at, width int) {
	var comments string
	for _, removed := range parent.Content[at : at+width] {
		walk(removed, func(n *yaml.Node) { comments = joinComments(comments, n.HeadComment, n.LineComment, n.FootComment) })
	}
	parent.Content = slices.Delete(parent.Content, at, at+width)
	switch {
	case at < len(parent.Content):
		next := parent.Content[at]
		next.HeadComment = joinComments(comments, next.HeadComment)
	case at > 0:
		last := parent.Content[at-width]
		last.HeadComment = joinComments(last.HeadComment, comments)
	default:
		parent.HeadComment = joinComments(parent.HeadComment, comments)
	}
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(c string) bool { return c == "" }), "\n")
}
