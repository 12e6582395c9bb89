package kongfile

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// anchors are what the text of a document has defined so far, with the values that they have after
// the edits. The writer keeps or adds an alias only where it gives the right data.
type anchors struct {
	named  map[string]*anchor
	placed map[*yaml.Node]*anchor // those, and the mappings below them, which can get a name if needed
}

type anchor struct {
	name    string // empty until it has one
	value   *yaml.Node
	written *syntax // nil if a splice writes it
	end     int     // aliases can follow from here on
	isItem  bool
	used    bool
}

func newAnchors() anchors { return anchors{map[string]*anchor{}, map[*yaml.Node]*anchor{}} }

// define notes that the text of s now says n.
func (w *writer) define(s *syntax, n *yaml.Node, at place) {
	if name := s.node.Anchor; name != "" || at.anchored && IsMapping(n) {
		w.add(&anchor{name: name, value: n, written: s, end: int(s.end), isItem: at.isItem})
	}
}

func (a anchors) add(next *anchor) {
	if earlier := a.named[next.name]; earlier != nil {
		delete(a.placed, earlier.value)
	}
	a.placed[next.value] = next
	if next.name != "" {
		a.named[next.name] = next
	}
}

// alias returns an alias of a, and names a if it has no name.
func (w *writer) alias(a *anchor) *yaml.Node {
	a.used = true
	if a.name == "" {
		for a.name == "" || w.takenLabels()[a.name] {
			w.labels++
			a.name = "shared-" + strconv.Itoa(w.labels)
		}
		switch s := a.written; {
		case isFlow(s.node):
			w.insert(int(s.start), "&"+a.name+" ")
		case a.isItem:
			w.insert(int(s.start), "&"+a.name+w.indented([]string{""}, w.column(int(s.start))))
		default:
			w.insert(int(s.lead), " &"+a.name)
		}
	}
	return &yaml.Node{Kind: yaml.AliasNode, Value: a.name}
}

// takenLabels returns the names of the anchors that the source uses.
func (w *writer) takenLabels() map[string]bool {
	if w.taken == nil {
		w.taken = map[string]bool{}
		for anchor := range w.uses {
			w.taken[anchor.Anchor] = true
		}
	}
	return w.taken
}

// dropUnusedAnchors removes the name of each anchor that has lost its last alias.
func (w *writer) dropUnusedAnchors() {
	for _, a := range w.named {
		if a.used || a.written == nil || len(w.uses[a.written.node]) == 0 {
			continue
		}
		start := int(a.written.start) + strings.IndexByte(w.text[a.written.start:], '&')
		end := start + len("&") + len(a.name)
		if hasAt(w.text, end, ' ') {
			end++
		} else if _, startsLine := indentBefore(w.text, start); !startsLine && start > 0 && w.text[start-1] == ' ' {
			start--
		}
		w.splice(start, end, "")
	}
}

// express returns n as it is to be written at an offset, with aliases and merge keys wherever it
// repeats an anchor that it came from. base, which may be nil, is its counterpart in that anchor.
func (w *writer) express(n, base *yaml.Node, at int) *yaml.Node {
	if n.Alias != nil && w.named[n.Alias.Anchor] != nil {
		base = w.named[n.Alias.Anchor].value
	} else if w.placed[n] != nil {
		base = n
	}
	out := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: n.Line}
	a := w.placed[base]
	usable := a != nil && a.end <= at
	if usable && Equal(n, base) {
		return w.alias(a)
	}
	merges := usable && extends(n, base)
	if merges {
		out.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, w.alias(a)}
	}

	counterparts := Items(base)
	for i, item := range Items(n) {
		var counterpart *yaml.Node
		if i < len(counterparts) {
			counterpart = counterparts[i]
		}
		out.Content = append(out.Content, w.express(item, counterpart, at))
	}
	inBase := valuesOf(base)
	for key, value := range Pairs(n) {
		if counterpart := inBase[key.Value]; !merges || !Equal(value, counterpart) {
			out.Content = append(out.Content, key, w.express(value, counterpart, at))
		}
	}
	if n.Anchor != "" && w.named[n.Anchor] == nil { // it has moved here
		out.Anchor = n.Anchor
		w.add(&anchor{name: n.Anchor, value: n, end: at})
	}
	return out
}

// extends reports whether n can be written as a merge of base, which can add keys but remove none.
func extends(n, base *yaml.Node) bool {
	if !IsMapping(n) || !IsMapping(base) {
		return false
	}
	values := valuesOf(n)
	for key := range Pairs(base) {
		if values[key.Value] == nil {
			return false
		}
	}
	return true
}

// valuesOf indexes a mapping. It returns nil for anything else.
func valuesOf(mapping *yaml.Node) map[string]*yaml.Node {
	if !IsMapping(mapping) {
		return nil
	}
	values := make(map[string]*yaml.Node, len(mapping.Content)/2)
	for key, value := range Pairs(mapping) {
		values[key.Value] = value
	}
	return values
}

// mergeSources returns what the written value of a << now stands for, or nil if that no longer fits n.
func (w *writer) mergeSources(s *syntax, n *yaml.Node) []*yaml.Node {
	value := s.node
	if value.Kind == yaml.AliasNode {
		if w.named[value.Value] == nil {
			return nil
		}
		value = w.named[value.Value].value
	}
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = slices.Clone(value.Content)
		for i := range s.children {
			inner := w.mergeSources(&s.children[i], n)
			if inner == nil {
				return nil
			}
			sources[i] = inner[0]
		}
	}
	if slices.ContainsFunc(sources, func(source *yaml.Node) bool { return !extends(n, source) }) {
		return nil
	}
	return append([]*yaml.Node{}, sources...)
}

// keepMerge notes the anchors that the value of a << uses and defines.
func (w *writer) keepMerge(s *syntax, at place) {
	switch s.node.Kind {
	case yaml.AliasNode:
		w.named[s.node.Value].used = true
	case yaml.SequenceNode:
		for i := range s.children {
			w.keepMerge(&s.children[i], place{inFlow: isFlow(s.node), isItem: true, entry: at.entry})
		}
		w.define(s, s.node, at)
	default:
		w.patch(s, s.node, at)
	}
}
