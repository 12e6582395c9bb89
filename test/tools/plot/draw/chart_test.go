package main

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func TestAChartShowsItsNamesAndValues(t *testing.T) {
	all, err := read(strings.NewReader("\"a, b\",<old>,local,0,1.26\n\"a, b\",new,local,1,3\nc,new,batched,0,2\n"))
	if err != nil {
		t.Fatal(err)
	}
	for kind, want := range map[string][]string{
		"lines": {"R&D", "a, b", "c", " <old>", " new", "seconds"},
		"bars":  {"R&D", "a, b", "c", " <old>", " new", "local", "batched", "1.3", "3.0", "2.0"},
	} {
		var out strings.Builder
		c := chart{title: "R&D", kind: kind, xLabel: "seconds", columns: 3, points: all}
		if err := c.write(&out); err != nil {
			t.Fatal(err)
		}
		var svg struct {
			Texts []string `xml:"g>text"`
		}
		if err := xml.Unmarshal([]byte(out.String()), &svg); err != nil {
			t.Fatal(err)
		}
		for _, text := range want {
			if !slices.Contains(svg.Texts, text) {
				t.Errorf("%s: %q is not among %q", kind, text, svg.Texts)
			}
		}
	}
}
