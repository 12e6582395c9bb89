package kongfile_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/schema"
)

func read(t *testing.T, text string) *kongfile.File {
	t.Helper()
	f, err := kongfile.Read("kong.yml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestPluginsHaveTheirScopeAndLine(t *testing.T) {
	f := read(t, `plugins:
  - {name: a}
  - {name: b, route: {id: r-1}, consumer: ada, enabled: off}
services:
  - name: shop
    plugins: [{name: c}]
    routes:
      - {name: cart, id: r-1}
      - plugins: [{name: d}]
consumer_groups: [{name: gold, plugins: [{name: e}]}]
---
kind: List
items:
  - {kind: KongPlugin, metadata: {name: f, namespace: ns}, plugin: f}
  - {kind: KongClusterPlugin, metadata: {name: g, labels: {global: "true"}}, plugin: g, disabled: true}
`)
	var got []string
	for _, p := range f.Plugins() {
		got = append(got, fmt.Sprintf("%d %s: %s (%s) %v", p.Line, p.Name, p.Scope, p.Scope.RouteService, p.Enabled))
	}
	want := []string{
		"2 a: global () true",
		"3 b: route cart, consumer ada (shop) false",
		"6 c: service shop () true",
		"9 d: route on line 9 (shop) true",
		"10 e: consumer group gold () true",
		"14 f: resource ns/f () true",
		"15 g: global () false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestValues(t *testing.T) {
	env := map[string]string{"DECK_N": "7"}
	for text, want := range map[string]any{
		`[yes, "yes", Off, ~, 1e3, 1_000, 0x10, 2026-01-01]`: []any{
			true, "yes", false, nil, 1e3, 1e3, 16.0, "2026-01-01",
		},
		`[${{ env "DECK_N" | toInt }}, "${{ env "DECK_N" }}"]`: []any{7.0, "7"},
		`a-${{ env "DECK_UNSET" }}`:                            schema.Template(`a-${{ env "DECK_UNSET" }}`),
		`[${DECK_N}, $DECK_N, "$DECK_N", "${DECK_N}s"]`:        []any{7.0, 7.0, "$DECK_N", "7s"},
		`[${UNSET:-5}, {{ .Values.limit }}]`: []any{
			schema.Template("${UNSET:-5}"), schema.Template("{{ .Values.limit }}"),
		},
		`{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 3}`: map[string]any{"a": 3.0, "b": 1.0, "c": 2.0},
	} {
		f := read(t, "plugins:\n- config: "+text)
		f.Env = func(name string) (string, bool) { return env[name], env[name] != "" }
		if got := f.Value(f.Config(f.Plugins()[0])); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v", text, got)
		}
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	bomb := "plugins: []\na0: &a0 [" + strings.Repeat("x, ", 1000) + "]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	wide := "a: &a " + strings.Repeat("x", 50_000) + "\nplugins: [" + strings.Repeat("*a, ", 12_000) + "]"
	const configMap = "kind: ConfigMap\nmetadata: {}\ndata:\n  a: |\n    _format_version: '3.0'\n    plugins: ["
	for text, want := range map[string]string{
		"":                         "is not a decK, DB-less or Kubernetes file",
		"limit: [5]":               "is not a decK, DB-less or Kubernetes file",
		"plugins:\n\t- name: a":    "is not valid YAML or JSON: line 2",
		"plugins: []\nplugins: []": "line 2: the key plugins appears twice",
		"plugins: &a [*a]":         "line 1: the anchor a contains itself",
		"plugins:\n{{- if .Values.on }}\n- name: a": "if this is a Helm or Jinja template, render it first",
		"```yaml\nplugins: []\n```":                 "Line 1 is a Markdown fence",
		"a:\u00a01\nplugins: []":                    "Line 1 has a no-break space",
		"plugins: []\n# caf\xe9":                    "line 2 is not UTF-8",
		wide:                                        "line 2: aliases stand for more than",
		configMap:                                   "line 4 holds a Kong configuration that cannot be read",
		"plugins: {<<: 1}":                          "line 1: << takes a mapping",
		bomb:                                        "aliases stand for more than",
	} {
		_, err := kongfile.Read("kong.yml", strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFilePastTheSizeLimitIsNotParsed(t *testing.T) {
	_, err := kongfile.Read("kong.yml", bytes.NewReader(make([]byte, kongfile.MaxSize+1)))
	if err == nil || !strings.Contains(err.Error(), "is larger than 64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestTheIndexFindsExactlyTheScopesThatOverlap(t *testing.T) {
	var plugins []kongfile.Plugin
	for i := range 27 {
		part := func(digit int) string { return []string{"", "a", "b"}[digit%3] }
		plugins = append(
			plugins,
			kongfile.Plugin{
				Line:  i,
				Scope: kongfile.Scope{Route: part(i), Service: part(i / 3), Consumer: part(i / 9)},
			},
		)
	}
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	var index kongfile.Index
	for i := range plugins {
		index.Add(&plugins[i])
	}
	for _, p := range plugins {
		var got, want []int
		for other := range index.Overlapping(p.Scope) {
			got = append(got, other.Line)
		}
		for _, other := range plugins {
			a, b := p.Scope, other.Scope
			if agree(a.Route, b.Route) && agree(a.Service, b.Service) && agree(a.Consumer, b.Consumer) {
				want = append(want, other.Line)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s overlaps %v, want %v", p.Scope, got, want)
		}
	}
}
