package kongfile

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/plugin/schema"
)

// templates are the places in a file that another tool fills in: decK's ${{ env "NAME" }},
// envsubst's ${NAME}, and the {{ .Values.name }} of Helm and Jinja. That tool runs before the file is
// parsed, so they need not be valid YAML. While the file is a tree, a word stands in for each.
type templates struct {
	texts   []string
	numbers map[string]int
}

const placeholderPrefix = "__template_"

var (
	template = regexp.MustCompile(
		`\$\{\{.*?\}\}|\$\{\w+(?::?[-=?+][^{}\r\n]*)?\}|\{\{-? *[.$(a-zA-Z_][^{}\r\n]*\}\}|` +
			placeholderPrefix + `\d+__`,
	)
	placeholder = regexp.MustCompile(placeholderPrefix + `\d+__`)

	// variable is a template that names an environment variable, and bareVariable envsubst's short form.
	variable     = regexp.MustCompile(`^\$\{(?:\{-?\s*env\s+"(\w+)"\s*(?:\|\s*to(?:Int|Bool|Float)\s*)?-?\}|(\w+))\}$`)
	bareVariable = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)
)

func (t *templates) hide(text string) string {
	if t.numbers == nil {
		t.numbers = map[string]int{}
	}
	var hidden strings.Builder
	hidden.Grow(len(text))
	for line := range strings.Lines(text) { // the expression is slow, and few lines need it
		if strings.Contains(line, "${") || strings.Contains(line, "{{") || strings.Contains(line, placeholderPrefix) {
			line = template.ReplaceAllStringFunc(line, t.placeholderFor)
		}
		hidden.WriteString(line)
	}
	return hidden.String()
}

func (t *templates) placeholderFor(text string) string {
	if _, seen := t.numbers[text]; !seen {
		t.numbers[text] = len(t.texts)
		t.texts = append(t.texts, text)
	}
	return placeholderPrefix + strconv.Itoa(t.numbers[text]) + "__"
}

func (t *templates) restore(text string) string {
	if t == nil || !strings.Contains(text, placeholderPrefix) {
		return text
	}
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		i, err := strconv.Atoi(found[len(placeholderPrefix) : len(found)-len("__")])
		if err == nil && i < len(t.texts) {
			return t.texts[i]
		}
		return found
	})
}

// Restore puts the file's templates back into text that was taken from its nodes.
func (f *File) Restore(text string) string { return f.templates.restore(text) }

// hasTemplate reports whether another tool fills in some of the scalar n.
func (f *File) hasTemplate(n *yaml.Node) bool {
	return f.Restore(n.Value) != n.Value ||
		n.Style == 0 && strings.HasPrefix(n.Value, "$") && bareVariable.MatchString(n.Value)
}

// fillIn returns a scalar with its templates filled in, or a Template if one of them cannot be.
func (f *File) fillIn(n *yaml.Node) any {
	text, complete := f.Restore(n.Value), f.Env != nil
	braced := text
	if bareVariable.MatchString(text) {
		braced = "${" + text[len("$"):] + "}"
	}
	filled := template.ReplaceAllStringFunc(braced, func(found string) (value string) {
		name := variable.FindStringSubmatch(found)
		complete = complete && name != nil
		if complete {
			value, complete = f.Env(name[1] + name[2])
		}
		return value
	})
	if !complete {
		return schema.Template(text)
	}
	if n.Style != 0 {
		return filled
	}
	switch parsed, err := (&reader{templates: &templates{}}).parse(filled); {
	case err != nil:
		return filled
	case len(parsed.documents) == 0:
		return nil
	default:
		return (&File{}).Value(parsed.documents[0].value)
	}
}

// IsTemplate reports whether n, which may be nil, is a scalar whose value only another tool will know.
func (f *File) IsTemplate(n *yaml.Node) bool {
	if n == nil || n.Kind != yaml.ScalarNode {
		return false
	}
	_, open := f.Value(n).(schema.Template)
	return open
}
