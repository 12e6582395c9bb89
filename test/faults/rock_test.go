package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/plugin/server"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

const fivePerClient = `
_format_version: "3.0"
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
plugins: [{name: rate-limiting-go, config: {limit: [5], window_size: [3600], identifier: ip, redis: {timeout: 20000}}}]
`

// installRock packs a rock as `make dist` does, has luarocks install it in a new tree, and returns the
// directory of that tree's Lua.
func installRock(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("luarocks"); err != nil {
		t.Skip("needs luarocks")
	}
	root, err := harness.Root()
	must(t, err)
	var binaries string
	for _, command := range []string{"cmd/rate-limiting-go", "cmd/backpressure-go", "cmd/ratelimitctl"} {
		binary, err := harness.Build(command)
		must(t, err)
		binaries = filepath.Dir(binary)
	}
	tree, err := os.MkdirTemp("/tmp", "rock") // unlike t.TempDir, it can be opened to other users
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(tree) })
	must(t, os.Chmod(tree, 0o755))

	const script = `go run ./kong/packaging/rock -version "$1" -arch "$2" -binaries "$3" -out "$4" &&
		luarocks install --tree "$4" "$4"/*.rock && "$4/bin/ratelimitctl" --version`
	install := exec.Command("sh", "-c", script, "sh", server.Release, runtime.GOARCH, binaries, tree)
	install.Dir = root
	out, err := install.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(tree, "share/lua/5.1")
}

func TestTheRockNeedsOneSetting(t *testing.T) {
	gatewaytest.NeedBridge(t)
	t.Parallel()
	lua := installRock(t)
	fromRock := func(user *syscall.Credential) func(int, *harness.Node) {
		return func(_ int, n *harness.Node) {
			n.User = user
			n.LuaDir = ""
			// LUA_PATH makes the scratch tree one of Lua's own, as /usr/local is.
			n.Settings = []string{"LUA_PATH=" + lua + "/?.lua;;", "KONG_PLUGINS=bundled,rate-limiting-go"}
		}
	}

	for name, user := range map[string]*syscall.Credential{"root": nil, "an ordinary user": harness.OrdinaryUser()} {
		t.Run("started by "+name, func(t *testing.T) {
			if name == "root" && os.Getuid() != 0 {
				t.Skip("needs root")
			}
			gw := gatewaytest.Start(t, harness.Options{Launched: true, Config: fivePerClient, Adjust: fromRock(user)})
			gw.ExpectAdmitted(5, "/a")
			socket, err := os.Stat(gw.Nodes[0].Limiter.LaunchDir().Socket())
			must(t, err)
			if socket.Sys().(*syscall.Stat_t).Uid == 0 {
				t.Error("the server runs as root")
			}
		})
	}

	t.Run("configured by decK", func(t *testing.T) {
		gw := gatewaytest.StartOnPostgres(t, harness.Options{Launched: true, Adjust: fromRock(nil)})
		file := gw.DeckFile(fivePerClient)
		gw.Sync(file)
		gw.Deck("diff", "--non-zero-exit-code", file)
		gw.ExpectAdmitted(5, "/a")
	})

	t.Run("in hybrid mode", func(t *testing.T) {
		gw := gatewaytest.Start(t, harness.Options{
			Launched: true, Hybrid: true, Nodes: 2, Redis: true, Config: fivePerClient,
			Adjust: func(_ int, n *harness.Node) { n.LuaDir = lua },
		})
		gw.ExpectAdmitted(5, "/a")
		_, err := os.Stat(string(gw.ControlPlane.Limiter.LaunchDir()))
		if !os.IsNotExist(err) || strings.Contains(gw.ControlPlane.Log(), "started the server") {
			t.Errorf("the control plane has set up a server (%v)", err)
		}
	})
}
