package harness

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
)

// The commits of earlier releases.
const (
	Release010 = "3b0febf" // it has no bridge, and speaks only to the [PDK] front end
	Release020 = "9b8c332"
)

// ErrNoHistory means that this copy of the project lacks a release's commit, as a shallow clone does.
var ErrNoHistory = errors.New("this clone does not have the commit of that release")

// A Release is the project as it was at one commit, built. The zero value stands for this tree.
type Release struct {
	// Dir holds the commit's files. The binaries are in its directory kong, beside the bridge.
	Dir string
}

// LuaDir returns the release's bridge.
func (r Release) LuaDir() string { return filepath.Join(r.Dir, "kong", "lua") }

// Limiter returns the path of the release's rate-limiting-go.
func (r Release) Limiter() string { return r.binary(limiterName) }

// binary returns the path of one of the release's servers, or "" for this tree.
func (r Release) binary(name string) string {
	if r.Dir == "" {
		return ""
	}
	return filepath.Join(r.Dir, "kong", name)
}

var releases sync.Map // commit to func() (Release, error)

// BuildRelease compiles the plugin servers of a commit, once for this program.
func BuildRelease(commit string) (Release, error) {
	once, _ := releases.LoadOrStore(commit, sync.OnceValues(func() (Release, error) { return buildRelease(commit) }))
	return once.(func() (Release, error))()
}

func buildRelease(commit string) (Release, error) {
	root, err := Root()
	if err != nil {
		return Release{}, err
	}
	if exec.Command("git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		return Release{}, fmt.Errorf("%s: %w", commit, ErrNoHistory)
	}
	dir, _, err := scratchDir()
	if err != nil {
		return Release{}, err
	}
	// With -trimpath, Go's cache serves the build although its directory is new each time.
	const script = `git -C "$1" archive "$2" | tar -x && go build -trimpath -buildvcs=false -o kong/ ./cmd/*-go`
	cmd := exec.Command("sh", "-c", script, "sh", root, commit)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return Release{}, fmt.Errorf("building %s: %w\n%s", commit, err, out)
	}
	return Release{Dir: dir}, nil
}

// Install gives the node the files of a release, for its next start or reload. Servers that are running
// stay as they are.
func (n *Node) Install(r Release) (err error) {
	n.LuaDir = n.stack.LuaDir()
	if r.Dir != "" {
		n.LuaDir = r.LuaDir()
	}
	for _, s := range []*Server{n.Limiter, n.Backpressure} {
		switch {
		case s == nil:
		case r.Dir != "":
			s.Path = r.binary(s.Name)
		default:
			s.Path, err = n.stack.installBinary(s.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
