package kongfile

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An embedded is a configuration that another file holds in a string, as a ConfigMap, a Secret and
// Helm values do.
type embedded struct {
	*source
	start, end int                      // of what encode replaces in the outer text
	encode     func(text string) string // turns the source's text into that
}

var (
	versionLine    = regexp.MustCompile(`(?m)^\s*_format_version:`)
	indentedMarker = regexp.MustCompile(`(?m)^ +(---|\.\.\.)`)
)

// embed parses the scalar n, written in text[start:end], if it holds a configuration. The scalar
// then has no value of its own, as the embedded source stands for it.
func (p *parser) embed(n *yaml.Node, start, end int) error {
	const shortest = len("plugins: [{name: a}]")
	if p.fileLine != nil || len(n.Value) < shortest {
		return nil
	}
	e := &embedded{start: start, end: end, encode: quote}
	text, line := n.Value, func(int) int { return n.Line }
	masked := text
	switch decoded, isBase64 := decodeBase64(text); {
	case isBase64:
		text = p.templates.hide(decoded)
		masked = text
		e.encode = func(text string) string {
			return quote(base64.StdEncoding.EncodeToString([]byte(p.templates.restore(text))))
		}
	case !mayConfigure(text):
		return nil
	case n.Style&yaml.LiteralStyle != 0: // it is edited where it stands, with its indentation
		e.start = lineEnd(p.source.text, start)
		e.encode = func(text string) string { return text }
		text = p.source.text[e.start:end]
		line = func(line int) int { return n.Line + line - 1 }
		masked = outdentMarkers(text)
	}

	var err error
	e.source, err = p.parseMasked(text, masked, line)
	if err != nil && versionLine.MatchString(text) {
		return fmt.Errorf("line %d holds a Kong configuration that cannot be read: %w", n.Line, err)
	} else if err != nil {
		return nil
	}
	for _, d := range e.documents {
		if isConfiguration(d.value) {
			n.Value = ""
			p.source.embedded = append(p.source.embedded, e)
			break
		}
	}
	return nil
}

func mayConfigure(text string) bool {
	return strings.Contains(text, "_format_version") || strings.Contains(text, "plugins:") ||
		strings.Contains(text, `"plugins"`)
}

// decodeBase64 returns the configuration in a value of a Secret's data, if it holds one.
func decodeBase64(value string) (string, bool) {
	if strings.ContainsAny(value, " :._-") {
		return "", false
	}
	decoded, err := base64.StdEncoding.DecodeString(value)
	return string(decoded), err == nil && mayConfigure(string(decoded))
}

// outdentMarkers moves each --- of an indented text to the start of its line, where YAML wants it.
func outdentMarkers(text string) string {
	content := strings.TrimLeft(text, " \r\n")
	indent, _ := indentBefore(text, len(text)-len(content))
	return indentedMarker.ReplaceAllStringFunc(text, func(line string) string {
		if marker := line[len(line)-len("---"):]; line == indent+marker {
			return marker + indent
		}
		return line
	})
}
