package kongfile_test

import (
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
		`[yes, "yes", Off, ~, 1e3, 1_000, 0x10, 2026-01-01]`:   []any{true, "yes", false, nil, 1e3, 1e3, 16.0, "2026-01-01"},
		`[${{ env "DECK_N" | toInt }}, "${{ env "DECK_N" }}"]`: []any{7.0, "7"},
		`a-${{ env "DECK_UNSET" }}`:                            schema.Template(`a-${{ env "DECK_UNSET" }}`),
		`{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 3}`:             map[string]any{"a": 3.0, "b": 1.0, "c": 2.0},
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
	for text, want := range map[string]string{
		"":                                "is not a decK, DB-less or Kubernetes file",
		"limit: [5]":                      "is not a decK, DB-less or Kubernetes file",
		"plugins:\n\t- name: a":           "is not valid YAML or JSON: line 2",
		"plugins: []\nplugins: []":        "line 2: the key plugins appears twice",
		"plugins: &a [*a]":                "line 1: the anchor a contains itself",
		"plugins:\n- {{ .Values.limit }}": "line 2: a key is not plain text; if this is a Helm template",
		"plugins: {<<: 1}":                "line 1: << takes a mapping",
		bomb:                              "aliases stand for more than",
	} {
		if _, err := kongfile.Read("kong.yml", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAnEditChangesOnePlaceOnly(t *testing.T) {
	f := read(t, `plugins:
    - name: a
      config: &shared
          size: 1

    - name: b
      config: *shared
      note: >
          folded

            and indented
`)
	kongfile.Set(f.Config(f.Plugins()[0]), "extra", kongfile.NewScalar(true))
	written, err := f.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	f = read(t, string(written))
	got := f.Value(f.Plugins()[1].Entity)
	want := map[string]any{"name": "b", "config": map[string]any{"size": 1.0}, "note": "folded\n\n  and indented\n"}
	if !reflect.DeepEqual(got, want) || !strings.Contains(string(written), "extra: true\n\n    - name: b") {
		t.Errorf("got\n%s", written)
	}
}
