package kongfile_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// positionOf returns the position of the last @ in text.
func positionOf(text string) kongfile.Position {
	before := text[:strings.LastIndex(text, "@")]
	return kongfile.Position{
		Line:   1 + strings.Count(before, "\n"),
		Column: 1 + utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:]),
	}
}

func TestACharacterOfAValueIsFoundHoweverItIsWritten(t *testing.T) {
	const start = "plugins:\n- name: p\n  config: "
	for _, text := range []string{
		start + "a + é @ b",
		start + "a +\n    b\n\n    @",
		start + "!!str &anchor a @",
		start + "'it''s ''@'''",
		start + `"\"a\"\t\n\x41\u00e9\U0001F600\\ \x20@"`,
		start + "\"a\\\n    b\n    @\"",
		start + "| # a comment\n    a # no comment\n\n      b @\n",
		start + ">-\n    a\n    b\n    c @\n",
		"_first: &first a @\n" + start + "*first",
		`plugins: [{name: ${{ env "NAME" }}, config: a @}]`,
		`{"plugins": [{"name": "é", "config": "\/ \ud83d\ude00 \"@"}]}`,
		"kind: ConfigMap\nmetadata: {}\ndata:\n  kong.yml: |\n    plugins:\n    - config: >\n        a\n        b @\n",
	} {
		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			f, err := kongfile.Read("kong.yml", strings.NewReader(saved))
			if err != nil {
				t.Fatalf("%q: %v", saved, err)
			}
			scalar := f.Config(f.Plugins()[0])
			if got := f.PositionIn(scalar, positionOf(scalar.Value)); got != positionOf(text) {
				t.Errorf("%q: got %v, want %v", saved, got, positionOf(text))
			}
		}
	}
}

func TestPositionsThatAreNoCharacter(t *testing.T) {
	for text, want := range map[string]kongfile.Position{
		"plugins:\n- config: |\n    a +\n\n- name: next":          {Line: 3, Column: 8},
		"plugins:\n- config: 'a + '":                              {Line: 2, Column: 15},
		"plugins:\n- config: ${A} +":                              {Line: 2},
		"kind: ConfigMap\nmetadata: \"plugins: [{config: a +}]\"": {Line: 2},
	} {
		f, err := kongfile.Read("kong.yml", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := f.PositionIn(f.Config(f.Plugins()[0]), kongfile.Position{Line: 9, Column: 1}); got != want {
			t.Errorf("%q: the end is at %v, want %v", text, got, want)
		}
	}
}
