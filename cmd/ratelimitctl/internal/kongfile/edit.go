package kongfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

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

// Set gives key a value. An existing key keeps its place and comments; a new one goes last. Like
// every edit here, it leaves alone a node of another kind, which validation then reports.
func Set(mapping *yaml.Node, key string, value *yaml.Node) {
	if !IsMapping(mapping) {
		return
	}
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

// SetAfter is [Set], but puts a new key after the key previous if there is one.
func SetAfter(mapping *yaml.Node, previous, key string, value *yaml.Node) {
	at := index(mapping, previous)
	if at < 0 || index(mapping, key) >= 0 {
		Set(mapping, key, value)
		return
	}
	mapping.Content = slices.Insert(mapping.Content, at+2, NewScalar(key), value)
}

// Move puts a key and its value, with their comments, last in another mapping under a new name.
func Move(from *yaml.Node, key string, to *yaml.Node, name string) {
	if at := index(from, key); at >= 0 && IsMapping(to) {
		Delete(to, name)
		to.Content = append(to.Content, from.Content[at:at+2]...)
		from.Content[at].Value = name
		from.Content = slices.Delete(from.Content, at, at+2)
	}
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
	if list := Get(parent, key); list == nil || list.Kind != yaml.ScalarNode && len(list.Content) == 0 {
		Set(parent, key, &yaml.Node{Kind: yaml.SequenceNode})
	}
	if list := Get(parent, key); list != nil && list.Kind == yaml.SequenceNode {
		list.Content = append(list.Content, item)
	}
}

// Delete removes key. Comments on and under it move to a neighbour.
func Delete(mapping *yaml.Node, key string) {
	if i := index(mapping, key); i >= 0 {
		cut(mapping, i, 2)
	}
}

// Absorb removes key, and puts the comments on and under it above the key heir.
func Absorb(mapping *yaml.Node, heir, key string) {
	if i, into := index(mapping, key), Key(mapping, heir); i >= 0 && into != nil {
		into.HeadComment = joinComments(into.HeadComment, commentsOf(mapping.Content[i:i+2]))
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}

// DeleteItem removes item from the sequence under key, and the key with its last item. Comments
// move to a neighbour.
func DeleteItem(parent *yaml.Node, key string, item *yaml.Node) {
	list := Get(parent, key)
	if list == nil {
		return
	}
	if i := slices.Index(list.Content, item); i >= 0 && len(list.Content) == 1 {
		Delete(parent, key)
	} else if i >= 0 {
		cut(list, i, 1)
	}
}

func commentsOf(trees []*yaml.Node) string {
	var comments []string
	for _, tree := range trees {
		walk(tree, func(n *yaml.Node) { comments = append(comments, n.HeadComment, n.LineComment, n.FootComment) })
	}
	return joinComments(comments...)
}

// cut removes one entry of a collection whose entries are width nodes wide.
func cut(parent *yaml.Node, at, width int) {
	comments := commentsOf(parent.Content[at : at+width])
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
