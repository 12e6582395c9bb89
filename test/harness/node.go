package harness

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// A Node is one gateway with its plugin servers.
type Node struct {
	URL      string // of the proxy
	AdminURL string
	Dir      string // Kong's prefix; empty on Compose

	StatusURL string // of Kong's Status API, which only a data plane has here

	// FrontEnd may be changed from PDK to Bridge before a reload, and either way before a start.
	FrontEnd FrontEnd

	// Launched has the bridge run the node's servers. It may be set before a start or a reload.
	Launched bool

	// LuaDir is where Kong finds the bridge. If it is empty, Kong looks where it does by default.
	LuaDir string

	// Settings are further settings of Kong and further variables, each NAME=value.
	Settings []string

	// User starts Kong, if it is not nil. See [OrdinaryUser].
	User *syscall.Credential

	// Contained makes Kong's master the first process of a namespace, as in a container: all others are
	// killed when it ends. It needs Linux and root, and the node's process ids then mean nothing outside.
	Contained bool

	Limiter      *Server
	Backpressure *Server // nil unless asked for

	stack   *Stack
	servers []*Server
	proc    *process
}

// newNode returns a node that is killed when the stack closes.
func newNode(s *Stack, name string, index int) (n *Node, err error) {
	if s.opts.StartCmd && s.Gateway != Kong {
		return nil, errors.New("StartCmd needs real Kong")
	}
	n = &Node{
		URL:      "http://" + freeAddr(),
		AdminURL: "http://" + freeAddr(),
		Dir:      filepath.Join(s.Dir, name),
		Launched: s.opts.Launched,
		LuaDir:   s.LuaDir(),
		stack:    s,
	}
	n.FrontEnd, err = s.frontEndOf(index)
	if err != nil {
		return nil, err
	}
	// With StartCmd it is a worker, running as another user, that creates the sockets here.
	err = errors.Join(os.Mkdir(n.Dir, 0o777), os.Chmod(n.Dir, 0o777))
	if err != nil {
		return nil, err
	}
	err = n.addServers(index)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func() error {
		n.Kill()
		return nil
	})
	return n, nil
}

func (n *Node) addServers(index int) (err error) {
	opts := n.stack.opts
	release := ofNode(opts.Releases, index)
	if release.Dir != "" {
		n.LuaDir = release.LuaDir()
	}
	n.Limiter, err = n.addOwnServer(limiterName, cmp.Or(ofNode(opts.Limiters, index), release.binary(limiterName)))
	if err != nil {
		return err
	}
	if opts.Backpressure {
		n.Backpressure, err = n.addOwnServer(backpressureName, release.binary(backpressureName))
	}
	for _, p := range opts.Plugins {
		n.addServer(p)
	}
	return err
}

// env returns Kong's settings, which the stand-in reads too. Nothing in them leaves loopback.
func (n *Node) env() []string {
	opts := n.stack.opts
	env := []string{
		"KONG_PREFIX=" + n.Dir,
		"KONG_DATABASE=off",
		// reuseport spreads connections over the workers, as in Kong's default.
		"KONG_PROXY_LISTEN=" + strings.TrimPrefix(n.URL, "http://") + " reuseport backlog=4096",
		"KONG_ADMIN_LISTEN=" + strings.TrimPrefix(n.AdminURL, "http://"),
		"KONG_ADMIN_GUI_LISTEN=off",
		"KONG_STATUS_LISTEN=off",
		"KONG_ANONYMOUS_REPORTS=off",
		"KONG_DNS_RESOLVER=127.0.0.1:53",
		"KONG_NGINX_DAEMON=off",
		"KONG_NGINX_WORKER_PROCESSES=" + strconv.Itoa(cmp.Or(opts.Workers, 2)),
		"KONG_PROXY_ACCESS_LOG=off",
		"KONG_PROXY_ERROR_LOG=" + n.logFile(),
		"KONG_ADMIN_ERROR_LOG=" + n.logFile(),
	}
	if !opts.Hybrid {
		env = append(env, "KONG_DECLARATIVE_CONFIG="+n.stack.configFile())
	}
	if opts.TrustedIPs != "" {
		env = append(env, "KONG_TRUSTED_IPS="+opts.TrustedIPs, "KONG_REAL_IP_HEADER=X-Forwarded-For")
	}
	return slices.Concat(env, n.pluginSettings(), opts.KongEnv, n.Settings)
}

// pluginSettings returns the settings that give Kong the node's plugins.
func (n *Node) pluginSettings() (env []string) {
	plugins := []string{"bundled"}
	var named []string
	for _, s := range n.servers {
		plugins = append(plugins, s.Name)
		if s.launched() {
			env = append(env, s.LaunchSettings()...)
			continue
		}
		named = append(named, s.Name)
		setting := "KONG_PLUGINSERVER_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
		env = append(env, setting+"_SOCKET="+s.Socket, setting+"_QUERY_CMD="+s.Path+" -dump")
		if n.stack.opts.StartCmd {
			command := slices.Concat([]string{"env"}, s.Env, []string{s.Path}, s.Flags)
			env = append(env, setting+"_START_CMD="+strings.Join(command, " "))
		}
	}
	if n.FrontEnd == Bridge {
		plugins = append(plugins, preauthName)
	}
	if n.FrontEnd == Bridge && n.LuaDir != "" {
		env = append(env, "KONG_LUA_PACKAGE_PATH="+n.LuaDir+"/?.lua;;")
	}
	return append(env, "KONG_PLUGINSERVER_NAMES="+strings.Join(named, ","), "KONG_PLUGINS="+strings.Join(plugins, ","))
}

// Start starts whatever of the node is not running, and waits until it serves the configuration
// that was loaded last.
func (n *Node) Start() error {
	if n.Dir == "" {
		return errNotOurs
	}
	for _, s := range n.servers {
		if n.stack.opts.StartCmd || s.launched() || n == n.stack.ControlPlane {
			continue
		}
		err := s.Start()
		if err != nil {
			return err
		}
	}
	err := n.startGateway()
	if err != nil {
		return err
	}
	if n.stack.opts.StartCmd {
		for _, s := range n.servers {
			err = errors.Join(err, n.proc.await(s.listening))
		}
	}
	return errors.Join(err, n.awaitReady())
}

func (n *Node) awaitReady() error {
	if n.stack.opts.Postgres || n == n.stack.ControlPlane {
		return n.proc.await(func() error { return n.Admin(http.MethodGet, "/status", "").Err })
	}
	_, err := n.awaitWorkers(nil)
	return err
}

func (n *Node) startGateway() error {
	if n.proc.running() {
		return nil
	}
	if n.stack.Gateway == StandIn {
		path, err := Build("test/standin")
		if err == nil {
			n.proc, err = spawn(n.logFile(), n.env(), path)
		}
		return err
	}
	// As in Kong's own image, nginx runs directly: kong start would stay between us and the master.
	nginx, err := KongsNginx()
	if err != nil {
		return err
	}
	stale := filepath.Join(n.Dir, "sockets") // of a Kong that was killed
	err = errors.Join(os.RemoveAll(stale), n.createLog(), n.runKong("prepare"))
	if err != nil {
		return err
	}
	command := []string{nginx, "-p", n.Dir, "-c", "nginx.conf"}
	if n.Contained {
		command = append([]string{"unshare", "--pid", "--fork"}, command...)
	}
	n.proc, err = spawnAs(n.User, n.logFile(), n.env(), command[0], command[1:]...)
	return err
}

// createLog makes the log, if it is missing, such that any user can write to it.
func (n *Node) createLog() error {
	log, err := os.OpenFile(n.logFile(), os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(log.Chmod(0o666), log.Close())
}

// KongsNginx asks Kong which nginx it runs on.
var KongsNginx = sync.OnceValues(func() (string, error) {
	resty, err := exec.LookPath("resty")
	if err != nil {
		resty = "/usr/local/openresty/bin/resty" // Kong's packages put it here, and not on PATH
	}
	const ask = `io.write(assert(require("kong.cmd.utils.nginx_signals").find_nginx_bin()))`
	path, err := exec.Command(resty, "-e", ask).Output()
	if err != nil {
		return "", fmt.Errorf("is Kong installed? %w", err)
	}
	return string(path), nil
})

func (n *Node) runKong(command ...string) error {
	cmd := exec.Command("kong", command...)
	cmd.Dir = n.Dir
	cmd.Env = environ(n.env())
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: n.User}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kong %s: %w\n%s", command[0], err, out)
	}
	return nil
}

// Reload runs kong reload and waits until new workers serve. The old ones may linger.
func (n *Node) Reload() error {
	if !n.proc.running() {
		return errNotOurs
	}
	if n.stack.Gateway == StandIn {
		return n.post(readLog(n.stack.configFile()))
	}
	if n == n.stack.ControlPlane {
		return n.runKong("reload")
	}
	old, err := n.WorkerPIDs()
	if err != nil {
		return err
	}
	if err := n.runKong("reload"); err != nil {
		return err
	}
	_, err = n.awaitWorkers(old)
	return err
}

// Stop shuts down the gateway and then its plugin servers, each in good order.
func (n *Node) Stop() error {
	err := n.proc.stop()
	for _, s := range n.servers {
		if s.proc.running() {
			err = errors.Join(err, s.Stop())
		}
	}
	return err
}

// Quit runs kong quit, and returns once Kong's master has ended.
func (n *Node) Quit() error {
	err := n.runKong("quit", "--timeout", "80")
	if err != nil {
		return err
	}
	return n.proc.wait()
}

// StopWith sends Kong's master a signal, as docker stop does, and returns once it has ended.
func (n *Node) StopWith(signal syscall.Signal) error {
	if !n.proc.running() {
		return errNotOurs
	}
	master := n.proc.cmd.Process.Pid
	if n.Contained { // it is the only child of unshare
		master = n.Children()[0]
	}
	err := syscall.Kill(master, signal)
	if err != nil {
		return err
	}
	return n.proc.wait()
}

// Kill ends the plugin servers and the gateway as a power cut would.
func (n *Node) Kill() {
	for _, s := range n.servers {
		s.Kill()
	}
	n.proc.kill()
}

// WorkerPIDs returns the process ids of the workers that now serve requests. The stand-in is its
// own only worker, and nothing restarts it.
func (n *Node) WorkerPIDs() ([]int, error) { return n.awaitWorkers(nil) }

// Children returns the ids of the processes that the gateway's first process has started, on Linux.
func (n *Node) Children() (pids []int) {
	list := readLog(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", n.proc.cmd.Process.Pid))
	for word := range strings.FieldsSeq(list) {
		pid, _ := strconv.Atoi(word) // the kernel lists only numbers
		pids = append(pids, pid)
	}
	return pids
}

// AnyRunning reports whether any of the processes has yet to end.
func AnyRunning(pids []int) bool {
	return slices.ContainsFunc(pids, func(pid int) bool { return syscall.Kill(pid, 0) == nil })
}

// Log returns the gateway's error log, at Kong's default level. It is empty on Compose.
func (n *Node) Log() string {
	if n.Dir == "" {
		return ""
	}
	return readLog(n.logFile())
}

func (n *Node) logFile() string { return filepath.Join(n.Dir, "gateway.log") }
