// Package publicconfigs gives tests a corpus of other people's configs for Kong's own limiters. The
// corpus is not ours to ship, so it lives beside the checkout, and its tests skip without it.
package publicconfigs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
)

// A Config is one plugin's config, as somebody published it.
type Config struct {
	Name   string          `json:"-"`
	Plugin string          `json:"plugin"`
	JSON   json.RawMessage `json:"config"`

	// RefusedFor is empty if a config of rate-limiting-advanced loads under our name. Otherwise a
	// refusal has to name one of these fields.
	RefusedFor []string `json:"-"`
}

// All returns the corpus, or skips the test.
func All(t testing.TB) []Config {
	t.Helper()
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(root, "..", "shared", "configs")
	verdicts, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	if err != nil {
		t.Skip("no corpus of public configs:", err)
	}
	refusedFor := map[string][]string{}
	for line := range strings.Lines(string(verdicts)) {
		if words := strings.Fields(line); len(words) >= 2 {
			refusedFor[words[0]] = words[2:]
		}
	}

	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	configs := make([]Config, len(paths))
	for i, path := range paths {
		name := filepath.Base(path)
		configs[i] = Config{Name: strings.TrimSuffix(name, ".json"), RefusedFor: refusedFor[name]}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &configs[i])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return configs
}

// Advanced returns the configs of rate-limiting-advanced, or skips the test.
func Advanced(t testing.TB) []Config {
	t.Helper()
	return slices.DeleteFunc(All(t), func(c Config) bool { return c.Plugin != "rate-limiting-advanced" })
}

// InFile returns a decK file in which c configures a global instance of the named plugin.
func (c Config) InFile(plugin string) string {
	compact, _ := json.Marshal(c.JSON)
	return fmt.Sprintf("_format_version: \"3.0\"\nplugins:\n  - name: %s\n    config: %s\n", plugin, compact)
}

// Expects reports whether refusing c for these fields, or for none, is the expected verdict.
func (c Config) Expects(fields []string) bool {
	if len(c.RefusedFor) == 0 {
		return len(fields) == 0
	}
	return slices.ContainsFunc(fields, func(field string) bool {
		return slices.ContainsFunc(c.RefusedFor, func(want string) bool {
			return field == want || strings.HasPrefix(field, want+".") || strings.HasPrefix(field, want+"[")
		})
	})
}
