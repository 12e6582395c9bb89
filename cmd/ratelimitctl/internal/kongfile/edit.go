package kongfile

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Edits change the Content of collections. A scalar is never changed, as copies of a tree share it.
// Each edit leaves alone a node of another kind than it expects, which validation then reports.

// Snapshot returns a function that undoes all later edits to the tree.
func Snapshot(tree *yaml.Node) (restore func()) {
	type state struct {
		node    *yaml.Node
		content []*yaml.Node
	}
	var saved []state
	walk(tree, func(n *yaml.Node) {
		if n.Kind != yaml.ScalarNode {
			saved = append(saved, state{n, slices.Clone(n.Content)})
		}
	})
	return func() {
		for _, s := range saved {
			s.node.Content = s.content
		}
	}
}

// NewScalar returns the node for a string, number or boolean.
func NewScalar[T string | int64 | bool](value T) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := any(value).(type) {
	case string:
		n.Tag = "!!str"
		n.Value = value
		if !isWord(value) {
			n.Style = yaml.DoubleQuotedStyle
		}
	case int64:
		n.Tag = "!!int"
		n.Value = fmt.Sprint(value)
	case bool:
		n.Tag = "!!bool"
		n.Value = fmt.Sprint(value)
	}
	return n
}

var shared sync.Map

// Shared is [NewScalar] for a key or a value that a large file gets many times. It makes each once.
func Shared[T string | int64 | bool](value T) *yaml.Node {
	n, known := shared.Load(value)
	if !known {
		n, _ = shared.LoadOrStore(value, NewScalar(value))
	}
	return n.(*yaml.Node)
}

// isWord reports whether every YAML parser reads text as a string without quotes.
func isWord(text string) bool {
	isLetter := func(c rune) bool { return c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
	for i, c := range text {
		if !isLetter(c) && (i == 0 || !strings.ContainsRune("0123456789./-", c)) {
			return false
		}
	}
	return !slices.ContainsFunc([]string{"", "y", "n", "yes", "no", "on", "off", "true", "false", "null"},
		func(keyword string) bool { return strings.EqualFold(keyword, text) })
}

// NewList returns a sequence that is written on one line.
func NewList(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: items}
}

// NewMapping returns an empty mapping.
func NewMapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

// reworded returns a string that takes the place and the quotes of the scalar old.
func reworded(old *yaml.Node, text string) *yaml.Node {
	n := NewScalar(text)
	if quotes := old.Style & (yaml.DoubleQuotedStyle | yaml.SingleQuotedStyle); quotes != 0 {
		n.Style = quotes
	}
	n.Line = old.Line
	n.Column = old.Column
	return n
}

// Set gives key a value. An existing key keeps its place; a new one goes last.
func Set(mapping *yaml.Node, key string, value *yaml.Node) {
	if i := index(mapping, key); i >= 0 {
		mapping.Content[i+1] = value
	} else if IsMapping(mapping) {
		mapping.Content = append(mapping.Content, Shared(key), value)
	}
}

// SetText is [Set] for a string, which keeps the quotes of the one that it replaces.
func SetText(mapping *yaml.Node, key, text string) {
	if old := Get(mapping, key); old != nil && old.Style != 0 {
		Set(mapping, key, reworded(old, text))
	} else {
		Set(mapping, key, Shared(text))
	}
}

// SetAfter is [Set], but puts a new key after the key previous if there is one.
func SetAfter(mapping *yaml.Node, previous, key string, value *yaml.Node) {
	at := index(mapping, previous)
	if at < 0 || index(mapping, key) >= 0 {
		Set(mapping, key, value)
		return
	}
	mapping.Content = slices.Insert(mapping.Content, at+2, Shared(key), value)
}

// Rename gives a key another name, where it stands. It replaces any key of that name.
func Rename(mapping *yaml.Node, key, name string) {
	if index(mapping, key) >= 0 {
		Delete(mapping, name)
		i := index(mapping, key)
		mapping.Content[i] = reworded(mapping.Content[i], name)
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

// Delete removes key. Its comments stay in the file.
func Delete(mapping *yaml.Node, key string) {
	if i := index(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}

// DeleteFunc removes the keys whose values match.
func DeleteFunc(mapping *yaml.Node, matches func(value *yaml.Node) bool) {
	var kept []*yaml.Node
	for key, value := range Pairs(mapping) {
		if !matches(value) {
			kept = append(kept, key, value)
		}
	}
	mapping.Content = kept
}

// A Removal removes items from sequences, in one pass over each.
type Removal struct {
	items map[*yaml.Node]bool
	lists map[listPlace]bool
}

type listPlace struct {
	parent *yaml.Node
	key    string
}

// Add marks item in the sequence under key.
func (r *Removal) Add(parent *yaml.Node, key string, item *yaml.Node) {
	if r.items == nil {
		r.items = map[*yaml.Node]bool{}
		r.lists = map[listPlace]bool{}
	}
	r.items[item] = true
	r.lists[listPlace{parent, key}] = true
}

// Apply removes the marked items, and the key of each sequence that it leaves empty.
func (r *Removal) Apply() {
	for at := range r.lists {
		list := Get(at.parent, at.key)
		list.Content = slices.DeleteFunc(list.Content, func(n *yaml.Node) bool {
			return r.items[n]
		})
		if len(list.Content) == 0 {
			Delete(at.parent, at.key)
		}
	}
	*r = Removal{}
}
