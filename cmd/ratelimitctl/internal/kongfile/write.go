package kongfile

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A writer compares each tree with the way it was written, and collects the splices that make the
// text say what the tree now holds.
type writer struct {
	*source
	layout
	anchors
	splices []splice
	labels  int             // how many anchors it has made up
	taken   map[string]bool // the names that those must avoid
}

// A splice replaces text[start:end].
type splice struct {
	start, end int
	text       string
}

// write returns the source's text with all edits.
func (s *source) write() string {
	w := &writer{source: s, layout: layoutOf(s)}
	for i := range s.documents {
		d := &s.documents[i]
		if d.removed {
			w.deleteDocument(&d.syntax)
			continue
		}
		s.updateSharedSettings(d.value)
		w.anchors = newAnchors()
		w.patch(&d.syntax, d.value, place{})
		w.dropUnusedAnchors()
	}
	for _, e := range s.embedded {
		if text := e.write(); text != e.text {
			w.splice(e.start, e.end, e.encode(text))
		}
	}
	for i, root := range s.added {
		w.anchors = newAnchors()
		lines := append([]string{"---"}, w.block(w.express(root, nil, len(s.text)))...)
		if i == 0 && lineStart(s.text, len(s.text)) < len(s.text) {
			w.insert(len(s.text), w.newline)
		}
		w.insert(len(s.text), strings.Join(lines, w.newline)+w.newline)
	}

	slices.SortStableFunc(w.splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	out.Grow(len(s.text))
	at := 0
	for _, next := range w.splices {
		out.WriteString(s.text[at:max(at, next.start)])
		out.WriteString(next.text)
		at = max(at, next.end)
	}
	out.WriteString(s.text[at:])
	return out.String()
}

func (w *writer) splice(start, end int, text string) {
	w.splices = append(w.splices, splice{start, end, text})
}

func (w *writer) insert(at int, text string) { w.splice(at, at, text) }

// deleteDocument removes the lines of a document, with the --- just above them.
func (w *writer) deleteDocument(s *syntax) {
	start, end := lineStart(w.text, int(s.start)), lineEnd(w.text, int(s.end))
	w.splice(len(strings.TrimSuffix(w.text[:start], "---"+w.newline)), min(end+len(w.newline), len(w.text)), "")
}

// A place says where a value stands.
type place struct {
	inFlow   bool // between brackets
	isItem   bool // of a sequence
	anchored bool // below an anchor
	entry    int  // the offset of its key or dash
}

// patch makes the text of s say n.
func (w *writer) patch(s *syntax, n *yaml.Node, at place) {
	switch was := s.node; {
	case was.Kind == yaml.AliasNode:
		if anchor := w.named[was.Value]; anchor == nil {
			w.replace(s, n, nil, at)
		} else if Equal(n, anchor.value) {
			anchor.used = true
		} else {
			w.replace(s, n, anchor.value, at)
		}
	case was.Kind == yaml.ScalarNode && (was == n || Equal(was, n)):
		w.define(s, n, at)
	case was.Kind != n.Kind || was.Kind == yaml.ScalarNode || !w.patchEntries(s, n, at):
		w.replace(s, n, nil, at)
	default:
		w.define(s, n, at)
	}
}

// An entry is a key with its value, or an item of a sequence, as it was written.
type entry struct {
	nodes []syntax
	start int          // of its key or dash
	now   []*yaml.Node // what it has become; nil if it is gone
	added []*yaml.Node // the entries that now follow it
}

func (e *entry) value() *syntax { return &e.nodes[len(e.nodes)-1] }

// patchEntries patches a collection entry by entry. It does nothing, and returns false, if none of
// the written entries can stay.
func (w *writer) patchEntries(s *syntax, n *yaml.Node, at place) bool {
	if len(s.children) == 0 {
		return len(n.Content) == 0
	}
	inner := place{
		inFlow:   isFlow(s.node),
		isItem:   n.Kind == yaml.SequenceNode,
		anchored: at.anchored || s.node.Anchor != "",
	}
	entries := make([]entry, 0, len(s.children)/width(n))
	for nodes := range slices.Chunk(s.children, width(n)) {
		e := entry{nodes: nodes, start: int(nodes[0].start)}
		if inner.isItem && !inner.inFlow {
			e.start = int(nodes[0].lead) - len("-")
		}
		entries = append(entries, e)
	}
	fresh, ok := match(entries, n)
	merge := slices.IndexFunc(entries, func(e entry) bool { return !inner.isItem && isMergeKey(e.nodes[0].node) })
	stays := slices.ContainsFunc(entries, func(e entry) bool { return e.now != nil })
	if !ok || !stays && (merge < 0 || w.mergeSources(entries[merge].value(), n) == nil) {
		return false
	}

	var sources []*yaml.Node
	for i := range entries {
		e := &entries[i]
		inner.entry = e.start
		if i == merge {
			sources = w.mergeSources(e.value(), n)
			if sources != nil {
				e.now = sources
				w.keepMerge(e.value(), inner)
			}
			continue
		}
		for j, now := range e.now {
			w.patch(&e.nodes[j], now, inner)
		}
	}
	w.placeFresh(entries, fresh, sources, n.Kind, inner.inFlow)
	w.deleteEntries(entries, inner.inFlow)
	return true
}

// A freshEntry is one that was not written, and the index of the written one before it, or -1.
type freshEntry struct {
	nodes []*yaml.Node
	after int
}

// match pairs the entries of n with the written ones: keys by name or else by position, since a
// renamed key keeps its position, and items by position. It fails if the items changed their order.
func match(entries []entry, n *yaml.Node) (fresh []freshEntry, ok bool) {
	type identity struct {
		name         string
		line, column int
	}
	var written map[identity]int
	find := func(next int, first *yaml.Node) (int, bool) {
		if next < len(entries) && entries[next].nodes[0].node == first {
			return next, true
		}
		if written == nil {
			written = make(map[identity]int, 2*len(entries))
			for i, e := range entries {
				was := e.nodes[0].node
				written[identity{line: was.Line, column: was.Column}] = i
				if n.Kind == yaml.MappingNode {
					written[identity{name: was.Value}] = i
				}
			}
		}
		if i, found := written[identity{name: first.Value}]; found && n.Kind == yaml.MappingNode {
			return i, true
		}
		i, found := written[identity{line: first.Line, column: first.Column}]
		return i, found && first.Line > 0
	}

	last := -1
	for nodes := range slices.Chunk(n.Content, width(n)) {
		i, found := find(last+1, nodes[0])
		switch {
		case found && entries[i].now == nil && (i > last || n.Kind == yaml.MappingNode):
			entries[i].now = nodes
			last = i
		case last < 0 && n.Kind == yaml.SequenceNode:
			return nil, false
		default:
			fresh = append(fresh, freshEntry{nodes, last})
		}
	}
	return fresh, true
}

// placeFresh writes the new entries of a collection, but for those that the sources of its merge key supply.
func (w *writer) placeFresh(entries []entry, fresh []freshEntry, sources []*yaml.Node, kind yaml.Kind, inFlow bool) {
	if len(fresh) == 0 {
		return
	}
	first := slices.IndexFunc(entries, func(e entry) bool { return e.now != nil })
	merge := slices.IndexFunc(entries, func(e entry) bool { return e.now != nil && isMergeKey(e.nodes[0].node) })
	if merge >= 0 {
		first = merge
	}
	supplied := map[string]*yaml.Node{}
	for _, source := range slices.Backward(sources) {
		for key, value := range Pairs(source) {
			supplied[key.Value] = value
		}
	}
	for _, f := range fresh {
		e, base := &entries[max(f.after, first)], supplied[f.nodes[0].Value]
		if value := f.nodes[len(f.nodes)-1]; !Equal(value, base) {
			e.added = append(append(e.added, f.nodes[:len(f.nodes)-1]...), w.express(value, base, int(e.value().end)))
		}
	}

	for _, e := range entries {
		added, end := &yaml.Node{Kind: kind, Content: e.added}, int(e.value().end)
		if len(e.added) == 0 {
			continue
		}
		if !inFlow {
			w.insert(lineEnd(w.text, end), w.indented(w.block(added), w.column(e.start)))
			continue
		}
		separator := ", "
		if indent, startsLine := indentBefore(w.text, e.start); startsLine {
			separator = "," + w.newline + indent
		}
		w.insert(end, separator+strings.Join(w.flowEntries(added), separator))
	}
}

// deleteEntries removes the entries that are gone. Their comments stay, on lines of their own.
func (w *writer) deleteEntries(entries []entry, inFlow bool) {
	last := len(entries) - 1
	for entries[last].now == nil {
		last--
	}
	_, ownLines := indentBefore(w.text, entries[0].start) // false for the key after a dash
	for i, e := range entries {
		start, end := e.start, int(e.value().end)
		switch {
		case e.now != nil:
			ownLines = true
		case ownLines && !inFlow:
			start = len(strings.TrimSuffix(w.text[:lineStart(w.text, start)-1], "\r"))
			end = lineEnd(w.text, end)
			w.splice(start, end, w.indented(appendComments(nil, w.text, start, end, e.nodes), w.column(e.start)))
		case i < last:
			w.splice(start, entries[i+1].start, w.commentsBefore(start, entries[i+1].start, e))
		default:
			start = int(entries[i-1].value().end)
			comments := w.commentsBefore(start, end, e)
			if comments != "" {
				comments = " " + comments
			}
			w.splice(start, end, comments)
		}
	}
}

// commentsBefore returns the comments in text[start:end], such that more can follow in the column of e.
func (w *writer) commentsBefore(start, end int, e entry) string {
	var text strings.Builder
	for _, comment := range appendComments(nil, w.text, start, end, e.nodes) {
		text.WriteString(comment + w.indented([]string{""}, w.column(e.start)))
	}
	return text.String()
}

// replace writes n in place of s. base, which may be nil, is what an alias there would stand for.
func (w *writer) replace(s *syntax, n, base *yaml.Node, at place) {
	start, end := int(s.start), int(s.end)
	if isBlock(s.node) || isEmpty(s.node) {
		start = int(s.lead)
	}
	tree := w.express(n, base, start)
	comments := appendComments(nil, w.text, start, end, []syntax{*s})
	if at.inFlow || !isBlock(tree) || isFlow(s.node) && len(s.children) > 0 {
		text := w.flow(tree)
		if start == int(s.lead) && start > 0 && !isSpace(w.text[start-1]) && !at.inFlow || isEmpty(s.node) {
			text = " " + text
		}
		if len(comments) > 0 { // a line break ends the last of them
			text += w.indented(append(comments, ""), w.column(at.entry)+w.step)
		}
		w.splice(start, end, text)
		return
	}
	lines := w.blockValue(tree, at.isItem)
	w.splice(int(s.lead), end, lines[0])
	w.insert(lineEnd(w.text, end), w.indented(append(comments, lines[1:]...), w.column(at.entry)))
}

func (w *writer) column(at int) int { return at - lineStart(w.text, at) }

// width returns how many nodes each entry of a collection has.
func width(n *yaml.Node) int {
	if n.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}
