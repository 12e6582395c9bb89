package bridge

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
)

const loadOnly = `
load_module ` + modules + `/ndk_http_module.so;
load_module ` + modules + `/ngx_http_lua_module.so;
pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	lua_package_path "%[1]s/test/bridge/?.lua;%[1]s/kong/lua/?.lua;;";
	init_by_lua_block { %[2]s; io.stdout:flush(); os.exit(0) }
}`

// runLua runs a chunk where Kong loads its plugins, and returns what that printed.
func runLua(t *testing.T, chunk string, env ...string) (string, error) {
	t.Helper()
	needNginx(t)
	dir := t.TempDir()
	root, err := harness.Root()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, loadOnly, root, chunk), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "configs.json"), []byte("{}"), 0o600))
	cmd := exec.CommandContext(t.Context(), "/usr/sbin/nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestTheBridgeRefusesToLoadOnAKongThatIsTooOld(t *testing.T) {
	for version, loads := range map[string]bool{
		"2.8.5": false, "3.4.2": false, "3.6.0": false, "3.4.3.12-enterprise-edition": false,
		"3.6.1": true, "3.9.3": true, "3.10.0.1-enterprise-edition": true, "4.0.0": true,
	} {
		out, err := runLua(t, `require("kong").init(ngx.config.prefix(), "rate-limiting-go")`, "KONG_VERSION="+version)
		refused := strings.Contains(out, "needs Kong 3.6.1 or later, and this is Kong "+version)
		if loads != (err == nil) || loads == refused {
			t.Errorf("on Kong %s: %v: %s", version, err, out)
		}
	}
}
