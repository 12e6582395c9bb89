package kongfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Bytes returns the file with its edits, in the format and indentation that it came in, as UTF-8
// with LF line ends. A file without edits is returned as it was read.
func (f *File) Bytes() ([]byte, error) {
	if slices.EqualFunc(f.documents, f.pristine, Equal) {
		return []byte(f.text), nil
	}
	encode := f.encodeYAML
	if f.isJSON {
		encode = f.encodeJSON
	}
	text, err := encode()
	if err != nil {
		return nil, err
	}

	// A file that configures a gateway is worth reading back.
	written, err := Read(f.Name, strings.NewReader(text))
	if err != nil || !slices.EqualFunc(f.documents, written.documents, Equal) {
		return nil, errors.Join(errors.New(f.Name+": cannot be written without changing its meaning"), err)
	}
	return []byte(f.Restore(text)), nil
}

// blankLine is a comment that holds the place of an empty line, which the encoder would drop.
const blankLine = "#__blank_line__"

var blankLines = regexp.MustCompile(`(?m)(^\n)?^ *` + blankLine + `\n`)

func (f *File) encodeYAML() (string, error) {
	var out bytes.Buffer
	if strings.HasPrefix(f.text, "---") {
		out.WriteString("---\n")
	}
	encoder := yaml.NewEncoder(&out)
	indent, compactLists := f.indentation()
	encoder.SetIndent(indent)
	if compactLists {
		encoder.CompactSeqIndent()
	}
	lines := strings.Split(f.text, "\n")
	for _, document := range f.documents {
		folded := folder{&f.sharing, map[string]*yaml.Node{}}.fold(document)
		keepLayout(folded, lines, false)
		if err := encoder.Encode(folded); err != nil {
			return "", err
		}
	}
	err := encoder.Close()
	return blankLines.ReplaceAllString(out.String(), "\n"), err
}

// indentation returns how far the file first indents, and whether its lists start in the
// column of their key.
func (f *File) indentation() (indent int, compactLists bool) {
	var sawList bool
	for _, document := range f.pristine {
		walk(document, func(n *yaml.Node) {
			for key, value := range Pairs(n) {
				if value.Line <= key.Line || value.Style&yaml.FlowStyle != 0 {
					continue
				}
				if value.Kind == yaml.SequenceNode && !sawList {
					sawList, compactLists = true, value.Column == key.Column
				}
				if value.Kind != yaml.ScalarNode && indent == 0 {
					indent = value.Column - key.Column
				}
			}
		})
	}
	return max(indent, 2), compactLists
}

// keepLayout marks the entries below n that had an empty line above them, and steers the encoder
// round the styles that it does not write back faithfully.
func keepLayout(n *yaml.Node, lines []string, inFlow bool) {
	inFlow = inFlow || n.Style&yaml.FlowStyle != 0
	if n.Style&yaml.FoldedStyle != 0 {
		n.Style = yaml.LiteralStyle
	}
	if inFlow && n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" {
		n.Value = "null"
	}
	for i, child := range n.Content {
		startsEntry := n.Kind == yaml.SequenceNode || n.Kind == yaml.MappingNode && i%2 == 0
		if startsEntry && i > 0 && !inFlow && followsBlankLine(child, lines) {
			child.HeadComment = joinComments(blankLine, child.HeadComment)
		}
		keepLayout(child, lines, inFlow)
	}
}

// followsBlankLine reports whether an empty line came before n and the comments above it.
func followsBlankLine(n *yaml.Node, lines []string) bool {
	for i := min(n.Line-2, len(lines)-1); i >= 0; i-- {
		if line := strings.TrimSpace(lines[i]); !strings.HasPrefix(line, "#") {
			return line == ""
		}
	}
	return false
}

var jsonIndent = regexp.MustCompile(`\n([ \t]+)"`)

func (f *File) encodeJSON() (string, error) {
	indent := "  "
	if found := jsonIndent.FindStringSubmatch(f.text); found != nil {
		indent = found[1]
	}
	var documents []string
	for _, document := range f.documents {
		var out bytes.Buffer
		writeJSON(&out, document.Content[0], "\n", indent)
		documents = append(documents, out.String()+"\n")
	}
	return strings.Join(documents, "---\n"), nil
}

// writeJSON keeps the order of keys and the spelling of numbers, which [json.Marshal] would not.
func writeJSON(out *bytes.Buffer, n *yaml.Node, newline, indent string) {
	if n.Kind == yaml.ScalarNode {
		bareTemplate := n.Style == 0 && n.Line > 0 && placeholder.MatchString(n.Value)
		if n.ShortTag() != "!!str" || bareTemplate {
			out.WriteString(n.Value)
			return
		}
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(n.Value) // which cannot fail for a string
		out.Truncate(out.Len() - len("\n"))
		return
	}

	brackets, width := "[]", 1
	if n.Kind == yaml.MappingNode {
		brackets, width = "{}", 2
	}
	out.WriteByte(brackets[0])
	for i, child := range n.Content {
		switch {
		case i%width == 1:
			out.WriteString(": ")
		case i > 0:
			out.WriteString("," + newline + indent)
		default:
			out.WriteString(newline + indent)
		}
		writeJSON(out, child, newline+indent, indent)
	}
	if len(n.Content) > 0 {
		out.WriteString(newline)
	}
	out.WriteByte(brackets[1])
}
