package harness

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Root returns the directory of the product's module, also to a test in a module of its own.
var Root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "rate-limiting-go").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

var binDir = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// go test reuses a result unless a file that the test looked at has changed, and it cannot see
	// what a child process reads. Listing the sources makes an edit to them run the specs again.
	for _, sources := range []string{"cmd", "limiter", "plugin", "test"} {
		_ = filepath.WalkDir(filepath.Join(root, sources), func(string, fs.DirEntry, error) error { return nil })
	}
	dir, _, err := scratchDir()
	return dir, err
})

var builds sync.Map // package directory to func() (string, error)

// Build compiles the main package in pkg, such as "cmd/ratelimitctl", once for this program, and
// returns the binary's path. The binary has the race detector if this program does.
func Build(pkg string) (string, error) {
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	return once.(func() (string, error))()
}

func build(pkg string) (string, error) {
	dir, err := binDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	// go build would link the binary anew for each test package. go run keeps it in Go's cache, from
	// where -exec copies it instead of running it. -s=false keeps the symbols, for profilers.
	cmd := exec.Command("go", "run", "-exec=cp", "-ldflags=-s=false", fmt.Sprint("-race=", HasRaceDetector()),
		"./"+pkg, path)
	cmd.Dir, _ = Root() // binDir has checked it
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}

// HasRaceDetector reports whether this program has it, and so the programs that it builds.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
