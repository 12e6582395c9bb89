package kongfile

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxAliased bounds the nodes that a file's aliases may stand for, since a few lines of aliases to
// aliases can stand for billions.
const maxAliased = 1_000_000

// sharing expands aliases and merge keys, and remembers where they were so as to fold them back.
type sharing struct {
	aliases   map[*yaml.Node]*yaml.Node // the alias that a node replaced
	merges    map[*yaml.Node]merge      // the merge key that a mapping had
	inherited map[*yaml.Node]bool       // keys that came from one

	entered map[*yaml.Node]bool // the anchors whose aliases are being expanded
	aliased int
}

// A merge is a << key and its value, expanded: a mapping or a sequence of them.
type merge struct {
	at         int // in the mapping's Content
	key, value *yaml.Node
}

func (m merge) sources() []*yaml.Node {
	if m.value.Kind == yaml.SequenceNode {
		return m.value.Content
	}
	return []*yaml.Node{m.value}
}

// expand returns a copy of n with no aliases and no merge keys.
func (s *sharing) expand(n *yaml.Node) (*yaml.Node, error) {
	if s.aliases == nil {
		s.aliases, s.merges = map[*yaml.Node]*yaml.Node{}, map[*yaml.Node]merge{}
		s.inherited, s.entered = map[*yaml.Node]bool{}, map[*yaml.Node]bool{}
	}
	if n.Kind == yaml.AliasNode {
		return s.expandAlias(n)
	}
	c := *n
	if len(s.entered) > 0 {
		c.Anchor, c.HeadComment, c.LineComment, c.FootComment = "", "", "", ""
		if s.aliased++; s.aliased > maxAliased {
			return nil, fmt.Errorf("line %d: aliases stand for more than %d values", n.Line, maxAliased)
		}
	}
	c.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		var err error
		if c.Content[i], err = s.expand(child); err != nil {
			return nil, err
		}
	}
	if c.Kind == yaml.MappingNode {
		return &c, s.expandMerge(&c)
	}
	return &c, nil
}

func (s *sharing) expandAlias(alias *yaml.Node) (*yaml.Node, error) {
	if s.entered[alias.Alias] {
		return nil, fmt.Errorf("line %d: the anchor %s contains itself", alias.Line, alias.Value)
	}
	s.entered[alias.Alias] = true
	n, err := s.expand(alias.Alias)
	delete(s.entered, alias.Alias)
	if err != nil {
		return nil, err
	}
	if len(s.entered) == 0 {
		n.HeadComment, n.LineComment, n.FootComment = alias.HeadComment, alias.LineComment, alias.FootComment
	}
	s.aliases[n] = alias
	return n, nil
}

// expandMerge checks the keys of a mapping and replaces its << with the pairs that it brings in.
func (s *sharing) expandMerge(mapping *yaml.Node) error {
	seen := map[string]bool{}
	for key := range Pairs(mapping) {
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key is not plain text; if this is a Helm template, render it first", key.Line)
		}
		if seen[key.Value] {
			return fmt.Errorf("line %d: the key %s appears twice", key.Line, key.Value)
		}
		seen[key.Value] = true
	}
	at := index(mapping, "<<")
	if at < 0 || mapping.Content[at].ShortTag() != "!!merge" {
		return nil
	}

	m := merge{at: at, key: mapping.Content[at], value: mapping.Content[at+1]}
	var pairs []*yaml.Node
	for _, source := range m.sources() {
		if !IsMapping(source) {
			return fmt.Errorf("line %d: << takes a mapping or a list of them", m.key.Line)
		}
		for key, value := range Pairs(source) {
			if !seen[key.Value] {
				key = Copy(key)
				seen[key.Value], s.inherited[key] = true, true
				pairs = append(pairs, key, Copy(value))
			}
		}
	}
	mapping.Content = slices.Replace(mapping.Content, at, at+2, pairs...)
	s.merges[mapping] = m
	return nil
}

// A folder rebuilds one document with its aliases and merge keys. It restores one only if it gives
// the data that is there now, so folding never changes what a file means.
type folder struct {
	*sharing
	anchors map[string]*yaml.Node // those written so far, expanded
}

func (f folder) fold(n *yaml.Node) *yaml.Node {
	anchor := f.anchorOf(n)
	if Equal(n, anchor) {
		return newAlias(anchor, n)
	}

	folded := *n
	folded.Content = nil
	if m, ok := f.mergeFor(n, anchor); ok {
		folded.Content = f.foldMerge(n, m)
	} else {
		if m, had := f.merges[n]; had { // its comments stay, though it cannot
			folded.HeadComment = joinComments(n.HeadComment, m.key.HeadComment, m.value.LineComment)
		}
		for _, child := range n.Content {
			folded.Content = append(folded.Content, f.fold(child))
		}
	}
	if len(folded.Content) > 0 && folded.Style&yaml.FlowStyle == 0 && n.LineComment != "" { // of an alias that is gone
		first := folded.Content[0]
		first.HeadComment, folded.LineComment = joinComments(n.LineComment, first.HeadComment), ""
	}
	if n.Anchor != "" {
		f.anchors[n.Anchor] = n
	}
	return &folded
}

// anchorOf returns what the alias that n replaced would stand for now, or nil.
func (f folder) anchorOf(n *yaml.Node) *yaml.Node {
	if alias := f.aliases[n]; alias != nil {
		return f.anchors[alias.Value]
	}
	return nil
}

// mergeFor returns a merge key that n can be written with: the one that it had or, for an alias that
// has been edited, one of its anchor. A merge can add keys but not take any away.
func (f folder) mergeFor(n, anchor *yaml.Node) (merge, bool) {
	m, ok := f.merges[n]
	if IsMapping(n) && IsMapping(anchor) {
		source := Copy(anchor)
		f.aliases[source] = f.aliases[n]
		m, ok = merge{key: &yaml.Node{Kind: yaml.ScalarNode, Value: "<<"}, value: source}, true
	}
	if !ok {
		return merge{}, false
	}
	for _, source := range m.sources() {
		if current := f.anchorOf(source); IsMapping(current) {
			source.Content = current.Content
		}
		for key := range Pairs(source) {
			if index(n, key.Value) < 0 {
				return merge{}, false
			}
		}
	}
	return m, true
}

// foldMerge returns the content of mapping as m and the pairs that m does not supply.
func (f folder) foldMerge(mapping *yaml.Node, m merge) []*yaml.Node {
	supplied := func(key, value *yaml.Node) bool {
		if written := key.Line > 0 && !f.inherited[key] && f.aliases[mapping] == nil; written || key.HeadComment != "" {
			return false
		}
		for _, source := range m.sources() {
			if i := index(source, key.Value); i >= 0 {
				return Equal(source.Content[i+1], value)
			}
		}
		return false
	}

	var own []*yaml.Node
	for key, value := range Pairs(mapping) {
		if !supplied(key, value) {
			own = append(own, key, value)
		}
	}
	mergeKey := *m.key
	mergeKey.Tag = "" // or the encoder would spell it out
	content := slices.Insert(own, min(m.at, len(own)), &mergeKey, m.value)
	for i, child := range content {
		content[i] = f.fold(child)
	}
	return content
}

func newAlias(anchor, replaced *yaml.Node) *yaml.Node {
	return &yaml.Node{
		Kind: yaml.AliasNode, Value: anchor.Anchor, Alias: anchor,
		HeadComment: replaced.HeadComment, LineComment: replaced.LineComment, FootComment: replaced.FootComment,
	}
}
