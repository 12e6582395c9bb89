package kongfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// What a file's aliases may stand for in all. A few lines of aliases to aliases can stand for billions.
const (
	maxAliasedValues = 1_000_000
	maxAliasedBytes  = 16 << 20
)

// A source is one parsed text: a file, or a configuration that a file holds in a string.
type source struct {
	text      string // with templates hidden
	isJSON    bool
	documents []document
	added     []*yaml.Node // documents to append
	embedded  []*embedded
	uses      map[*yaml.Node][]*use // of each anchor
	starts    map[*yaml.Node]int    // of each scalar, once startOf has been called
}

// A document is how a tree was written, and the tree as it is now.
type document struct {
	syntax
	value   *yaml.Node
	removed bool
}

// A syntax is a node as it was written, whatever has been edited since.
type syntax struct {
	node       *yaml.Node // of which a collection's Content may have changed
	lead       int32      // just past the colon or dash before it, or else start
	start, end int32      // with its anchor and tag
	children   []syntax
}

// A use is a place that refers to an anchor.
type use struct {
	node   *yaml.Node // the alias, expanded, or the mapping that merges it
	merges bool
	asRead uint64 // the fingerprint of node
}

// A reader parses the sources of one file.
type reader struct {
	templates *templates
	verifying bool // it reads back what was written, so it needs no syntax and sets no bounds
	unusual   bool // it has met an explicit key, a mapping without braces, or a block scalar whose end matters
	values    int  // that aliases have stood for
	bytes     int
}

var (
	jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

	// jsonOnly finds the JSON that the YAML parser refuses or misreads: \/, surrogates, and the
	// characters that it takes for controls. Escaped backslashes match too, so as to step over them.
	jsonOnly = regexp.MustCompile(`\\[\\/]|\\u[dD][89a-fA-F]|[\x7f-\x9f\x{2028}\x{2029}]`)
)

func (r *reader) parse(text string) (*source, error) { return r.parseMasked(text, text, nil) }

// parseMasked parses masked, which is as long as text and stands in for it. line, if set, turns a
// line of text into a line of the file.
func (r *reader) parseMasked(text, masked string, line func(int) int) (*source, error) {
	s := &source{text: text, isJSON: jsonStart.MatchString(text), uses: map[*yaml.Node][]*use{}}
	if s.isJSON && strings.ContainsFunc(masked, func(c rune) bool { return c == '\\' || c >= 0x7f }) {
		masked = jsonOnly.ReplaceAllStringFunc(masked, func(found string) string {
			return strings.Repeat("_", len(found))
		})
	}
	p := &parser{
		reader: r, source: s, cursor: cursor{text: masked, line: 1, column: 1}, fileLine: line,
		open: map[*yaml.Node]bool{}, useOf: map[*yaml.Node]*use{},
	}
	for decoder := yaml.NewDecoder(strings.NewReader(masked)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return s, nil
		} else if err != nil {
			return nil, invalid(text, err)
		}
		var d document
		var err error
		d.value, err = p.visit(&d.syntax, root.Content[0], -1)
		if err != nil {
			return nil, err
		}
		s.documents = append(s.documents, d)
	}
}

const renderFirst = "if this is a Helm or Jinja template, render it first"

// slips are the usual reasons why a file does not parse, which the parser's own message leaves unsaid.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{
		regexp.MustCompile(`(?m)^[ \t]*(` + placeholderPrefix + `\d+__[ \t]*\r?$|\{%)`),
		"has a template's logic; " + renderFirst,
	},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m):\x{a0}|^[ -]*\x{a0}`), "has a no-break space; replace it with a plain one"},
	{regexp.MustCompile(`(?m)^[ \t]*//`), "is a // comment, which neither YAML nor JSON has"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[\w-]`), "is indented with a tab; use spaces"},
}

func invalid(text string, err error) error {
	message := "is not valid YAML or JSON: " + strings.TrimPrefix(err.Error(), "yaml: ")
	for _, slip := range slips {
		if at := slip.pattern.FindStringIndex(text); at != nil {
			return fmt.Errorf("%s\nLine %d %s", message, 1+strings.Count(text[:at[0]], "\n"), slip.advice)
		}
	}
	return errors.New(message)
}

// A parser makes one pass over the trees of a source. It records where each node is written, and
// expands aliases and merge keys.
type parser struct {
	*reader
	source   *source
	cursor   cursor
	fileLine func(int) int
	open     map[*yaml.Node]bool // the anchors that the pass is inside
	useOf    map[*yaml.Node]*use // by the copy that took the place of an alias
}

// visit fills in s, and returns the node that takes the place of n. lead is -1 if n follows no
// colon or dash.
func (p *parser) visit(s *syntax, n *yaml.Node, lead int) (value *yaml.Node, err error) {
	text := p.cursor.text
	start := max(lead, p.cursor.at)
	if !isEmpty(n) {
		start = p.cursor.seek(n.Line, n.Column)
	}
	if lead < 0 {
		lead = start
	}
	if p.fileLine != nil {
		n.Line = p.fileLine(n.Line)
		n.Column = start
	}
	n.HeadComment = ""
	n.LineComment = ""
	n.FootComment = ""
	*s = syntax{node: n, lead: int32(lead), start: int32(start)}

	end, value := skipProperties(text, start, n), n
	switch n.Kind {
	case yaml.AliasNode:
		end = start + len("*") + len(n.Value)
		value, err = p.expand(n)
	case yaml.ScalarNode:
		body := skipGap(text, end)
		if n.Value != "" || n.Style&^yaml.TaggedStyle != 0 {
			end = scalarEnd(text, body, n)
		} else if hasAt(text, body, ',') || hasAt(text, body, '}') { // what is added here must not touch the colon
			end = body
		}
		if p.source.isJSON && n.Style == yaml.DoubleQuotedStyle && text[body:end] != p.source.text[body:end] {
			// Otherwise it was no JSON, and nothing reads it.
			_ = json.Unmarshal([]byte(p.source.text[body:end]), &n.Value)
		}
		if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			p.unusual = p.unusual || end == len(text) || strings.Contains(text[body:lineEnd(text, body)], "+")
		}
		err = p.embed(n, body, end)
	default:
		end, err = p.visitCollection(s, n, end)
	}
	s.end = int32(end)
	if p.verifying {
		s.children = nil
	}
	return value, err
}

func (p *parser) visitCollection(s *syntax, n *yaml.Node, at int) (end int, err error) {
	text := p.cursor.text
	if n.Anchor != "" {
		p.open[n] = true
		defer delete(p.open, n)
	}
	bracket := skipGap(text, at)
	// [a: b] holds a mapping without braces.
	bracketed := isFlow(n) && (n.Kind == yaml.SequenceNode || hasAt(text, bracket, '{'))
	if bracketed {
		at = bracket + 1
	}
	p.unusual = p.unusual || isFlow(n) && !bracketed
	s.children = make([]syntax, len(n.Content))
	for i, child := range n.Content {
		lead := -1
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			lead = skipPast(text, at, ':')
		} else if n.Kind == yaml.SequenceNode && !isFlow(n) {
			lead = skipPast(text, at, '-')
		}
		p.unusual = p.unusual || hasAt(text, skipGap(text, at), '?')
		n.Content[i], err = p.visit(&s.children[i], child, lead)
		if err != nil {
			return 0, err
		}
		at = int(s.children[i].end)
	}
	if bracketed {
		at = min(skipGap(text, skipPast(text, at, ','))+1, len(text))
	}
	if n.Kind == yaml.MappingNode {
		err = p.merge(n)
	}
	return at, err
}

// expand returns a copy of what an alias stands for. The copy's Alias still points to the anchor.
func (p *parser) expand(alias *yaml.Node) (*yaml.Node, error) {
	if p.open[alias.Alias] {
		return nil, fmt.Errorf("line %d: the anchor %s contains itself", alias.Line, alias.Value)
	}
	if err := p.spend(alias.Alias, alias.Line); err != nil {
		return nil, err
	}
	n := *Copy(alias.Alias)
	n.Anchor = ""
	n.Alias = alias.Alias
	n.Line = alias.Line
	n.Column = alias.Column
	p.useOf[&n] = &use{node: &n, asRead: Fingerprint(&n)}
	p.source.uses[n.Alias] = append(p.source.uses[n.Alias], p.useOf[&n])
	return &n, nil
}

// spend counts a tree that is about to be copied against the bounds.
func (p *parser) spend(tree *yaml.Node, line int) error {
	if p.verifying {
		return nil
	}
	walk(tree, func(n *yaml.Node) {
		p.values++
		p.bytes += len(n.Value)
	})
	if p.values > maxAliasedValues || p.bytes > maxAliasedBytes {
		return fmt.Errorf("line %d: aliases stand for more than %d values or %d MiB of text",
			line, maxAliasedValues, maxAliasedBytes>>20)
	}
	return nil
}

// merge checks the keys of a mapping and replaces its << with the pairs that it brings in.
func (p *parser) merge(mapping *yaml.Node) error {
	seen := make(map[string]bool, len(mapping.Content)/2)
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key is not plain text; %s", key.Line, renderFirst)
		}
		if seen[key.Value] {
			return fmt.Errorf("line %d: the key %s appears twice", key.Line, p.templates.restore(key.Value))
		}
		seen[key.Value] = true
	}
	at := index(mapping, "<<")
	if at < 0 || !isMergeKey(mapping.Content[at]) {
		return nil
	}

	line, sources := mapping.Content[at].Line, mapping.Content[at+1:at+2]
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	var pairs []*yaml.Node
	for _, source := range sources {
		if !IsMapping(source) {
			return fmt.Errorf("line %d: << takes a mapping or a list of them", line)
		}
		if source.Alias == nil { // it is written here, and stays as it is
			if err := p.spend(source, line); err != nil {
				return err
			}
			source = Copy(source)
		}
		for key, value := range Pairs(source) {
			if !seen[key.Value] {
				seen[key.Value] = true
				pairs = append(pairs, key, value)
			}
		}
	}
	mapping.Content = slices.Concat(mapping.Content[:at], pairs, mapping.Content[at+2:])
	asRead := Fingerprint(mapping)
	for _, source := range sources {
		if u := p.useOf[source]; u != nil {
			*u = use{node: mapping, merges: true, asRead: asRead}
		}
	}
	return nil
}

func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" }

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// isEmpty tells the null that is written as nothing at all.
func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 && n.Anchor == ""
}

// fingerprint sums up the data of the source and of all that it embeds.
func (s *source) fingerprint() uint64 {
	all := NewList()
	for _, d := range s.documents {
		if !d.removed && d.value.Tag != "!!null" {
			all.Content = append(all.Content, d.value)
		}
	}
	all.Content = append(all.Content, s.added...)
	sum := Fingerprint(all)
	for _, e := range s.embedded {
		sum = mix(sum, e.fingerprint())
	}
	return sum
}
