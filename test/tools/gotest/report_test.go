package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sample = `package sample

import "testing"

func TestPasses(t *testing.T)  { t.Log("noise") }
func TestSkips(t *testing.T)   { t.Log("first"); t.Skip("needs a moon") }
func TestSkipsToo(t *testing.T) { t.Skip("needs a moon") }
func TestFails(t *testing.T)   { t.Error("wrong sum") }
func TestHangs(t *testing.T)   { t.Log("about to hang"); select {} }
`

func TestTheReportShowsFailuresAndEndsWithWhatWasSkipped(t *testing.T) {
	module := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module sample\n", "sample_test.go": sample} {
		err := os.WriteFile(filepath.Join(module, name), []byte(text), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	report := newReport(&out)
	err := test(module, []string{"-timeout", "3s", "."}, report)
	if err == nil {
		t.Error("a module with a failing test passed")
	}
	report.printSummary()

	text := out.String()
	for _, want := range []string{"wrong sum", "about to hang", "1 tests passed", "Failed:\n  sample.TestFails\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q:\n%s", want, text)
		}
	}
	const end = "Skipped:\n     2  needs a moon (such as sample.TestSkips)\n"
	if !strings.HasSuffix(text, end) || strings.Contains(text, "noise") {
		t.Errorf("want no noise and the end %q, got:\n%s", end, text)
	}
}
