package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// statusOf returns a field of a process's status in /proc.
func statusOf(t *testing.T, pid int, field string) string {
	t.Helper()
	status := readFile(t, fmt.Sprintf("/proc/%d/status", pid))
	return string(regexp.MustCompile(`(?m)^` + field + `:\s*(.*)$`).FindSubmatch(status)[1])
}

// relaunch kills a launched server, and waits for the next.
func relaunch(t *testing.T, server *harness.Server) {
	t.Helper()
	old := server.PID()
	server.Kill()
	must(t, server.AwaitSuccessor(old))
}

func TestALaunchedServerRunsOnTheMastersCPUs(t *testing.T) {
	t.Parallel()
	const cpus = "Cpus_allowed_list"
	_, node := startLaunched(t, harness.Options{
		Config: api("a", daily(2)+local), KongEnv: []string{"KONG_NGINX_MAIN_WORKER_CPU_AFFINITY=auto"},
	})
	master, err := strconv.Atoi(statusOf(t, node.Children()[0], "PPid"))
	must(t, err)
	expectMastersCPUs := func() {
		t.Helper()
		if got, want := statusOf(t, node.Limiter.PID(), cpus), statusOf(t, master, cpus); got != want {
			t.Errorf("the server runs on the CPUs %s, and the master on %s", got, want)
		}
	}
	expectMastersCPUs()

	first := regexp.MustCompile(`\d+`).FindString(statusOf(t, master, cpus))
	must(t, exec.Command("taskset", "--cpu-list", "--pid", first, strconv.Itoa(master)).Run())
	relaunch(t, node.Limiter)
	expectMastersCPUs()
}

func TestALaunchIsNoFailureWhenKongsWorkingDirectoryHasGone(t *testing.T) {
	t.Parallel()
	var dir string
	gw, node := startLaunched(t, harness.Options{
		Config: api("a", daily(2)+local+strictly),
		Adjust: func(_ int, n *harness.Node) {
			dir = filepath.Join(n.Dir, "release")
			must(t, os.Mkdir(dir, 0o755))
			n.Settings = []string{"KONG_NGINX_MAIN_WORKING_DIRECTORY=" + dir}
		},
	})
	must(t, os.Remove(dir))
	relaunch(t, node.Limiter)
	gw.ExpectAdmitted(2, "/a", newClient().header())
	started := fmt.Sprintf("started the server (pid %d)", node.Limiter.PID())
	gw.Eventually("Kong's log has the launch, or a failure", func() bool {
		return strings.Contains(gw.KongLog(), started) || strings.Contains(gw.KongLog(), "getcwd")
	})
	if strings.Contains(gw.KongLog(), "getcwd") {
		t.Error("the shell's warning was taken for a failure")
	}
}

func TestTheServerFollowsKongsWorkersToAnotherUser(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	gw, node := startLaunched(t, harness.Options{Config: api("a", daily(2)+local+strictly)})
	server := node.Limiter
	expectUser := func(name string) {
		t.Helper()
		gw.ExpectAdmitted(2, "/a", newClient().header())
		id, err := exec.Command("id", "-u", name).Output()
		must(t, err)
		if got := strings.Fields(statusOf(t, server.PID(), "Uid"))[0]; got != strings.TrimSpace(string(id)) {
			t.Errorf("the server runs as user %s, want %s", got, name)
		}
	}

	old := server.PID()
	node.Settings = []string{"KONG_NGINX_MAIN_USER=daemon daemon"}
	must(t, node.Reload())
	must(t, server.AwaitSuccessor(old))
	expectUser("daemon")

	must(t, node.Quit())
	gw.Eventually("the server has ended", func() bool { return len(server.LaunchedPIDs()) == 0 })
	node.Settings = []string{"KONG_NGINX_MAIN_USER=bin bin"}
	must(t, node.Start())
	must(t, server.AwaitLaunch())
	expectUser("bin")
}

func TestALaunchedServerRecoversFromMishaps(t *testing.T) {
	t.Parallel()
	gw, node := startLaunched(t, harness.Options{Config: api("a", daily(2)+local+strictly)})
	server := node.Limiter
	dir := server.LaunchDir()

	gw.Run(t, "a reload's signal goes to all of Kong's processes", func(t *testing.T, gw *gatewaytest.Gateway) {
		c := newClient()
		gw.Get("/a", c.header()).Expect(200)
		must(t, syscall.Kill(server.PID(), syscall.SIGHUP))
		must(t, node.Reload())
		gw.ExpectAdmitted(1, "/a", c.header())
	})

	for _, socket := range []string{dir.Socket(), dir.ControlSocket()} {
		gw.Run(t, "its "+filepath.Base(socket)+" is deleted", func(t *testing.T, gw *gatewaytest.Gateway) {
			old := server.PID()
			must(t, os.Remove(socket))
			must(t, node.Reload())
			must(t, server.AwaitSuccessor(old))
			gw.ExpectAdmitted(2, "/a", newClient().header())
		})
	}

	gw.Run(t, "the worker that launches it dies", func(t *testing.T, gw *gatewaytest.Gateway) {
		workers, err := node.WorkerPIDs()
		must(t, err)
		lock, err := os.Open(string(dir))
		must(t, err)
		defer lock.Close()
		must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)) // so that no launch can finish
		server.Kill()
		gw.Eventually("a launch is under way", func() bool { return len(server.LaunchedPIDs()) == 1 })
		for _, worker := range workers {
			must(t, syscall.Kill(worker, syscall.SIGKILL))
		}
		gw.Eventually("a new worker launches too", func() bool { return len(server.LaunchedPIDs()) > 1 })
		must(t, lock.Close())
		must(t, server.AwaitLaunch())
		gw.ExpectAdmitted(2, "/a", newClient().header())
	})
}
