package kongfile_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

func written(t *testing.T, f *kongfile.File) string {
	t.Helper()
	text, err := f.Text()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// Each case renames old to new, deletes gone and adds added, in the config of the first plugin.
func TestAnEditChangesOnlyItsOwnText(t *testing.T) {
	secret := func(config string) string {
		encoded := base64.StdEncoding.EncodeToString([]byte("plugins:\n- config: " + config))
		return "kind: Secret\nmetadata: {name: a}\ndata: {kong.yml: \"" + encoded + "\"}"
	}
	for _, tc := range [][2]string{
		{
			"plugins:\n-   name:   'a'  \n    config:\n        gone:\n          - é # one\n\n        old :  0x10   " +
				"# two\n    note: >\n       folded\n",
			"plugins:\n-   name:   'a'  \n    config:\n        # one\n\n        new :  0x10   # two\n        added: " +
				"true\n    note: >\n       folded\n",
		},
		{
			"plugins: [ {config: {  old: 'é''}' ,gone: [1], z: , } } ]",
			"plugins: [ {config: {  new: 'é''}' ,z: , added: true, } } ]",
		},
		{
			`{"plugins":[{"config":{"old":"\/\ud83d\udc22","gone":null}}]}`,
			`{"plugins":[{"config":{"new":"\/\ud83d\udc22", "added": true}}]}`,
		},
		{
			"{\n\t\"plugins\": [{\"config\": {\n\t\t\"gone\": 1,\n\t\t\"old\": 1e3\n\t}}]\n}",
			"{\n\t\"plugins\": [{\"config\": {\n\t\t\"new\": 1e3,\n\t\t\"added\": true\n\t}}]\n}",
		},
		{
			"plugins:\n- config: &shared\n    old: |\n      # no comment\n- config: *shared\n",
			"plugins:\n- config:\n    new: |\n      # no comment\n    added: true\n- config:\n    old: \"# no " +
				"comment\\n\"\n",
		},
		{
			"plugins:\n- config: {old: {{ .Values.a }}, b: \"${{ env \"B\" }}\", c: ${C}}\n",
			"plugins:\n- config: {new: {{ .Values.a }}, b: \"${{ env \"B\" }}\", c: ${C}, added: true}\n",
		},
		{
			"kind: ConfigMap\nmetadata: {name: a}\ndata:\n  kong.yml: |-\n    ---\n    plugins:\n  \n    - " +
				"config:\n        old: 1\n  other: x\n",
			"kind: ConfigMap\nmetadata: {name: a}\ndata:\n  kong.yml: |-\n    ---\n    plugins:\n  \n    - " +
				"config:\n        new: 1\n        added: true\n  other: x\n",
		},
		{
			`{"kind": "ConfigMap", "metadata": {}, "data": {"kong.yml": "plugins:\n- config: {old: \"a\"}\n"}}`,
			`{"kind": "ConfigMap", "metadata": {}, ` +
				`"data": {"kong.yml": "plugins:\n- config: {new: \"a\", added: true}\n"}}`,
		},
		{secret("{old: 1}"), secret("{new: 1, added: true}")},
		{
			"plugins: {configMaps: []}\ndblessConfig:\n  config:\n    _format_version: '3.0'\n    plugins: " +
				"[{config: {old: 1}}]\n",
			"plugins: {configMaps: []}\ndblessConfig:\n  config:\n    _format_version: '3.0'\n    plugins: " +
				"[{config: {new: 1, added: true}}]\n",
		},
	} {
		if got := written(t, read(t, tc[0])); got != tc[0] {
			t.Errorf("with no edit,\n%s\nbecomes\n%s", tc[0], got)
		}
		f := read(t, tc[0])
		config := f.Config(f.Plugins()[0])
		kongfile.Rename(config, "old", "new")
		kongfile.Delete(config, "gone")
		kongfile.Set(config, "added", kongfile.NewScalar(true))
		if got := written(t, f); got != tc[1] {
			t.Errorf("got\n%s\nwant\n%s", got, tc[1])
		}
	}
}

// A scribe writes random YAML in mixed styles, with a numbered comment wherever one fits.
type scribe struct {
	*rand.Rand
	count             int
	mappings, anchors []string
}

func (s *scribe) next(prefix string) string {
	s.count++
	return fmt.Sprint(prefix, s.count)
}

func (s *scribe) comment() string { return []string{"", "", " # " + s.next("c")}[s.IntN(3)] }

// value returns what follows a colon or a dash in the given column.
func (s *scribe) value(depth, column int, inFlow, isItem bool) string {
	newline, anchor := "\n"+strings.Repeat(" ", column+2), ""
	kind := s.IntN(min(depth*3+2, 6))
	if kind == 0 && len(s.anchors) > 0 {
		return " *" + s.anchors[s.IntN(len(s.anchors))]
	}
	if s.IntN(4) == 0 {
		name := s.next("a")
		anchor = " &" + name
		defer func() {
			s.anchors = append(s.anchors, name)
			if kind > 2 {
				s.mappings = append(s.mappings, name)
			}
		}()
	}
	if kind < 2 {
		scalars := []string{
			" 5",
			" é",
			` "a\" #b"`,
			" 'it''s'",
			" ~",
			" two" + newline + "lines",
			" !!str 7",
			" []",
			" {}",
		}
		return anchor + scalars[s.IntN(len(scalars))]
	}

	flow := inFlow || s.IntN(3) == 0
	var entries []string
	if kind > 2 && len(s.mappings) > 0 && s.IntN(3) == 0 {
		entries = append(entries, "<<: *"+s.mappings[s.IntN(len(s.mappings))])
	}
	for range 1 + s.IntN(3) {
		lead := "-"
		if kind > 2 {
			lead = s.next("k") + ":"
		} else if flow {
			lead = ""
		}
		entries = append(entries, lead+s.value(depth-1, column+2, flow, kind == 2))
	}
	var text string
	for i, entry := range entries {
		switch {
		case i == 0 && (flow || isItem && anchor == ""):
			text += " " + entry
		case !flow:
			text += s.comment() + newline + entry
		case s.IntN(2) == 0:
			text += "," + s.comment() + newline + entry
		default:
			text += ", " + entry
		}
	}
	if flow && kind == 2 {
		return anchor + " [" + text + "]"
	} else if flow {
		return anchor + " {" + text + "}"
	}
	return anchor + text
}

func (s *scribe) edit(n *yaml.Node) {
	for _, child := range n.Content {
		s.edit(child)
	}
	if len(n.Content) == 0 || s.IntN(3) > 0 {
		return
	}
	fresh := kongfile.NewMapping()
	kongfile.Append(fresh, "list", kongfile.NewScalar("a: b"))
	value := []*yaml.Node{kongfile.NewScalar("yes"), kongfile.NewList(kongfile.NewScalar[int64](1)), fresh}[s.IntN(3)]
	at := s.IntN(len(n.Content))
	switch key, choice := n.Content[at/2*2].Value, s.IntN(4); {
	case !kongfile.IsMapping(n) && choice < 2:
		n.Content = slices.Delete(n.Content, at, at+1)
	case !kongfile.IsMapping(n):
		n.Content = append(n.Content, value)
	case choice == 0:
		kongfile.Delete(n, key)
	case choice == 1:
		kongfile.Rename(n, key, s.next("k"))
	case choice == 2:
		kongfile.Set(n, key, value)
	default:
		kongfile.SetAfter(n, key, s.next("k"), value)
	}
}

func TestRandomEditsAreWrittenWithEveryComment(t *testing.T) {
	for seed := range uint64(3000) {
		s := &scribe{Rand: rand.New(rand.NewPCG(seed, 0))}
		text := "_format_version: '3.0'\n_ignore:" + s.value(2, 0, false, false) +
			"\nvaults:" + s.value(3, 0, false, false) + s.comment() + "\n"
		if seed%2 == 0 {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		f := read(t, text)
		vaults := f.Configurations()[0].Content[5]
		s.edit(vaults)
		got, err := f.Text()
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, text)
		}
		if !kongfile.Equal(read(t, got).Configurations()[0].Content[5], vaults) {
			t.Fatalf("seed %d: the edits to\n%s\nare not in\n%s", seed, text, got)
		}
		comments := regexp.MustCompile(`# c\d+`)
		want := comments.FindAllString(text, -1)
		if !slices.Equal(
			slices.Sorted(slices.Values(comments.FindAllString(got, -1))),
			slices.Sorted(slices.Values(want)),
		) {
			t.Fatalf("seed %d: the comments of\n%s\nare not those of\n%s", seed, text, got)
		}
	}
}
