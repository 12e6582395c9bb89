package backpressure

import (
	"bytes"
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the reference page")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/backpressure.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// The record redis is the rate limiter's, whose page describes it.
	current, _, _ := bytes.Cut(Schema.Reference(page), []byte("\n## `redis`\n"))
	if *update {
		if err := os.WriteFile(path, current, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(page, current) {
		t.Errorf("%s is out of date: run make docs", path)
	}
}
