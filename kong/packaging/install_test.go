// Package packaging_test checks what ships: the installed files, and the setups and pages that name them.
package packaging_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

const bridgeDir = "/usr/local/share/rate-limiting-go/lua"

// runMake runs a target for the tree at root, with the strict umask that root has on hardened hosts.
// Empty files take the place of the binaries, so nothing is compiled.
func runMake(t *testing.T, target, root string) {
	t.Helper()
	built := t.TempDir()
	const script = `umask 077 && cd ../.. && touch "$1/rate-limiting-go" "$1/backpressure-go" "$1/ratelimitctl" &&
		make BUILDDIR="$1" SOURCES= DESTDIR="$2" PREFIX=/usr/local "$3"`
	if out, err := exec.Command("sh", "-c", script, "sh", built, root, target).CombinedOutput(); err != nil {
		t.Fatalf("make %s: %v\n%s", target, err, out)
	}
}

func install(t *testing.T) (root string) {
	t.Helper()
	root = filepath.Join(t.TempDir(), "a root with spaces")
	runMake(t, "install", root)
	return root
}

// walk calls visit for everything below dir, with its path from there.
func walk(t *testing.T, dir string, visit func(path string, mode fs.FileMode)) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			visit(path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func filesIn(t *testing.T, dir string) (paths []string) {
	t.Helper()
	walk(t, dir, func(path string, mode fs.FileMode) {
		if !mode.IsDir() {
			paths = append(paths, path)
		}
	})
	return paths
}

func TestInstallReplacesTheWholeBridge(t *testing.T) {
	root := install(t)
	stale := filepath.Join(root, bridgeDir, "kong/plugins/rate-limiting-go/stale.lua")
	if err := os.WriteFile(stale, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	runMake(t, "install", root)
	if got, want := filesIn(t, root+bridgeDir), filesIn(t, "../lua"); !slices.Equal(got, want) {
		t.Errorf("installed %v, want %v", got, want)
	}
}

func TestKongsWorkersCanReadWhatIsInstalled(t *testing.T) {
	walk(t, install(t), func(path string, mode fs.FileMode) {
		if mode.Type() == fs.ModeSymlink {
			return
		}
		if mode&0o004 == 0 || mode.IsDir() && mode&0o001 == 0 || mode&0o022 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	})
}

// Kong starts any plugin server in /usr/local/bin, and prefers any plugin in /usr/local/share/lua.
func TestInstallSwitchesNothingOn(t *testing.T) {
	foundByKong := regexp.MustCompile(`^usr/local/(bin/.*-go$|share/lua/)`)
	for _, path := range filesIn(t, install(t)) {
		if foundByKong.MatchString(path) {
			t.Errorf("Kong would use %s without being told to", path)
		}
	}
}

func TestSetupsNameOnlyInstalledPaths(t *testing.T) {
	root := install(t)
	texts := map[string]string{}
	for _, file := range []string{"docs/install.md", "docker-compose.yml", "kong/kubernetes/values-sidecar.yaml"} {
		texts[file] = gatewaytest.File(t, file)
	}
	units := root + "/usr/local/lib/systemd/system/"
	for _, unit := range filesIn(t, units) {
		text, err := os.ReadFile(units + unit)
		if err != nil {
			t.Fatal(err)
		}
		texts[unit] = string(text)
	}
	ours := regexp.MustCompile(`/usr/local/(libexec|share)[\w/.-]*`)
	for file, text := range texts {
		paths := ours.FindAllString(text, -1)
		if len(paths) == 0 {
			t.Errorf("%s names no installed path", file)
		}
		for _, path := range paths {
			if _, err := os.Stat(root + path); err != nil {
				t.Errorf("%s names %s, which is not installed", file, path)
			}
		}
	}
}

func TestTheServersAreLinkedWhereTheBridgeLooks(t *testing.T) {
	root := install(t)
	for _, name := range []string{"rate-limiting-go", "backpressure-go"} {
		target, err := os.Readlink(filepath.Join(root, bridgeDir, "..", name))
		if err != nil || target != "/usr/local/libexec/"+name {
			t.Errorf("%s leads to %q (%v)", name, target, err)
		}
	}
}

func TestUninstallLeavesNoFile(t *testing.T) {
	root := install(t)
	runMake(t, "uninstall", root)
	if left := filesIn(t, root); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
