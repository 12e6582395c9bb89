// Command gotest runs `go test` in each of several modules, and ends by saying which tests were skipped
// and why. `go test` itself shows that only among the output of every test that passed.
//
//	gotest MODULE_DIRECTORY... -- ARGUMENTS_OF_GO_TEST...
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

func main() {
	separator := slices.Index(os.Args, "--")
	if separator < 2 {
		fmt.Fprintln(os.Stderr, "usage: gotest MODULE_DIRECTORY... -- ARGUMENTS_OF_GO_TEST...")
		os.Exit(2)
	}
	report := newReport(os.Stdout)
	var failures error
	for _, module := range os.Args[1:separator] {
		failures = errors.Join(failures, test(module, os.Args[separator+1:], report))
	}
	report.printSummary()
	if failures != nil {
		fmt.Fprintln(os.Stderr, failures)
		os.Exit(1)
	}
}

func test(module string, args []string, report *report) error {
	cmd := exec.Command("go", append([]string{"test", "-C", module, "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	err = cmd.Start()
	if err != nil {
		return err
	}
	err = report.read(events)
	if err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	err = cmd.Wait()
	if err != nil {
		return fmt.Errorf("go test in %s: %w", module, err)
	}
	return nil
}
