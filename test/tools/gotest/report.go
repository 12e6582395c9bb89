package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// An event is one line of `go test -json`.
type event struct {
	Action, Package, Test, Output string
}

// A report prints what `go test` prints without -v, and remembers what was skipped.
type report struct {
	out     io.Writer
	running map[string]map[string][]string // the output so far, by package and test
	skipped map[string][]string            // the tests, by the reason that they gave
	failed  []string
	passed  int
}

func newReport(out io.Writer) *report {
	return &report{out: out, running: map[string]map[string][]string{}, skipped: map[string][]string{}}
}

func (r *report) read(events io.Reader) error {
	decoder := json.NewDecoder(events)
	for {
		var e event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		r.add(e)
	}
}

func (r *report) add(e event) {
	if r.running[e.Package] == nil {
		r.running[e.Package] = map[string][]string{}
	}
	tests := r.running[e.Package]
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") && e.Output != "PASS\n" {
			tests[e.Test] = append(tests[e.Test], e.Output)
		}
	case "pass", "skip", "fail":
		if e.Test == "" {
			r.endPackage(e, tests)
		} else {
			r.endTest(e, tests[e.Test])
			delete(tests, e.Test)
		}
	}
}

func (r *report) endTest(e event, output []string) {
	name := e.Package + "." + e.Test
	switch e.Action {
	case "pass":
		r.passed++
	case "skip":
		reason := skipReason(output)
		r.skipped[reason] = append(r.skipped[reason], name)
	case "fail":
		r.failed = append(r.failed, name)
		fmt.Fprint(r.out, strings.Join(output, ""))
	}
}

// endPackage prints the package's result, after the output of any test that a panic or a timeout cut short.
func (r *report) endPackage(e event, tests map[string][]string) {
	delete(r.running, e.Package)
	if e.Action == "skip" { // it has no tests
		return
	}
	for _, test := range slices.Backward(slices.Sorted(maps.Keys(tests))) {
		fmt.Fprint(r.out, strings.Join(tests[test], ""))
	}
	if e.Action == "fail" {
		r.failed = append(r.failed, e.Package)
	}
}

var logged = regexp.MustCompile(`^\s+\S+\.go:\d+: (.+)`)

// skipReason returns the last line that a test logged.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		match := logged.FindStringSubmatch(line)
		if match != nil {
			return match[1]
		}
	}
	return "no reason given"
}

func (r *report) printSummary() {
	fmt.Fprintf(r.out, "\n%d tests passed.\n", r.passed)
	if len(r.failed) > 0 {
		fmt.Fprintf(r.out, "Failed:\n  %s\n", strings.Join(r.failed, "\n  "))
	}
	if len(r.skipped) == 0 {
		fmt.Fprintln(r.out, "None was skipped.")
		return
	}
	fmt.Fprintln(r.out, "Skipped:")
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		tests := r.skipped[reason]
		fmt.Fprintf(r.out, "  %4d  %s (such as %s)\n", len(tests), reason, slices.Min(tests))
	}
}
