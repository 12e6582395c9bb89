package bridge

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

const modules = "/usr/lib/nginx/modules"

const nginxConfig = `
load_module ` + modules + `/ndk_http_module.so;
load_module ` + modules + `/ngx_http_lua_module.so;
daemon off; pid nginx.pid; error_log nginx.log notice; %[5]s
events {}
http {
	lua_shared_dict kong_locks 1m;
	access_log off; underscores_in_headers on; lua_socket_log_errors off; client_body_buffer_size 1m;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	lua_package_path "%[1]s/test/bridge/?.lua;%[1]s/kong/lua/?.lua;;";
	init_by_lua_block { require("kong").init(ngx.config.prefix(), %[2]q) }
	server {
		listen %[3]s;
		access_by_lua_block { require("kong").run("access") }
		header_filter_by_lua_block { require("kong").run("header_filter") }
		body_filter_by_lua_block { require("kong").run("body_filter") }
		log_by_lua_block { require("kong").run("log") }
		location / { proxy_pass %[4]s; proxy_buffering off; }
	}
}`

// A rig is one nginx worker that runs a plugin's handler, and that plugin's server.
type rig struct {
	*harness.Node // for its requests only

	t             *testing.T
	dir           string
	plugin        string
	metricsAddr   string
	nginx, server *exec.Cmd
}

func needNginx(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(modules + "/ngx_http_lua_module.so"); err != nil {
		t.Skip("needs Debian's libnginx-mod-http-lua")
	}
}

// start returns a rig. configs is a YAML mapping from paths to configs. A nil upstream echoes.
func start(t *testing.T, plugin, configs string, upstream http.HandlerFunc) *rig {
	t.Helper()
	needNginx(t)
	t.Parallel()
	harness.AvoidEdge(time.Hour, 30*time.Second)
	dir, err := os.MkdirTemp("/tmp", "rl") // a socket's path must be short
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	addr := freeAddr()
	r := &rig{Node: &harness.Node{URL: "http://" + addr}, t: t, dir: dir, plugin: plugin, metricsAddr: freeAddr()}

	var byPath map[string]map[string]any
	must(t, yaml.Unmarshal([]byte(configs), &byPath))
	for path, config := range byPath {
		config["__plugin_id"] = path
	}
	text, err := json.Marshal(byPath)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "configs.json"), text, 0o600))

	if upstream == nil {
		upstream = harness.ServeEcho
	}
	backend := httptest.NewServer(upstream)
	t.Cleanup(backend.Close)
	root, err := harness.Root()
	must(t, err)
	user := ""
	if os.Getuid() == 0 {
		user = "user root;"
	}
	must(
		t,
		os.WriteFile(
			filepath.Join(dir, "nginx.conf"),
			fmt.Appendf(nil, nginxConfig, root, plugin, addr, backend.URL, user),
			0o600,
		),
	)

	r.startServer()
	r.nginx = r.spawn("/usr/sbin/nginx", "-p", dir, "-c", "nginx.conf", "-e", "nginx.log")
	r.eventually("nginx serves", func() bool { return r.Get("/no-plugin").Status != 0 })
	return r
}

func freeAddr() string { return fmt.Sprint("127.0.0.1:", redistest.FreePort()) }

// spawn starts a program in a process group of its own, which ends with the test.
func (r *rig) spawn(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	redistest.DieWithParent(cmd)
	cmd.SysProcAttr.Setpgid = true
	must(r.t, cmd.Start())
	r.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended by itself
			_ = cmd.Wait()
		}
	})
	return cmd
}

func (r *rig) startServer() {
	r.t.Helper()
	path, err := harness.Build("cmd/" + r.plugin)
	must(r.t, err)
	r.server = r.spawn(path, "-kong-prefix", r.dir, "-metrics-listen", r.metricsAddr)
	r.eventually("the server listens", func() bool { return r.scrape().Status == http.StatusOK })
}

func (r *rig) killServer() {
	must(r.t, r.server.Process.Kill())
	_ = r.server.Wait() // it reports a kill
}

func (r *rig) scrape() harness.Response {
	return (&harness.Node{URL: "http://" + r.metricsAddr}).Get("/metrics")
}

// awaitMetric waits until the series with these labels add up to want.
func (r *rig) awaitMetric(want float64, name string, labels ...string) {
	r.t.Helper()
	r.eventually(fmt.Sprint(name, labels, " is ", want), func() bool {
		return harness.Metrics(r.scrape().Body).Sum(name, labels...) == want
	})
}

func (r *rig) log() string {
	text, _ := os.ReadFile(filepath.Join(r.dir, "nginx.log")) // nginx may have yet to make it
	return string(text)
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s; nginx logged:\n%s", what, r.log())
		}
	}
}

// expect checks a response's status and these headers, each "Name: value".
func (r *rig) expect(got harness.Response, status int, headers ...string) harness.Response {
	r.t.Helper()
	matches := got.Status == status
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		matches = matches && strings.Join(got.Header.Values(name), ", ") == strings.TrimSpace(value)
	}
	if !matches {
		r.t.Fatalf("want %d %q, got %v\nnginx logged:\n%s", status, headers, got, r.log())
	}
	return got
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
