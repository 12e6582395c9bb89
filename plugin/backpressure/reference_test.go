package backpressure

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"rate-limiting-go/plugin/ratelimit/config"
)

var update = flag.Bool("update", false, "rewrite the reference page")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/backpressure.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	current := Schema.ReferenceBeside(page, config.Schema, "[the rate limiter](configuration.md#fields)")
	if *update {
		if err := os.WriteFile(path, current, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(page, current) {
		t.Errorf("%s is out of date: run make docs", path)
	}
}
