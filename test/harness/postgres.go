package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// PostgresDir returns the directory of Postgres's server programs, which Debian keeps off PATH.
func PostgresDir() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	if dirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin"); len(dirs) > 0 {
		return dirs[len(dirs)-1], nil
	}
	return "", errors.New("initdb is not on PATH")
}

// startPostgres starts an empty Postgres on loopback, and points the nodes' settings at it.
func (s *Stack) startPostgres(nodes []*Node) error {
	if s.Gateway != Kong {
		return errors.New("only real Kong runs on Postgres")
	}
	bin, err := PostgresDir()
	if err != nil {
		return err
	}
	data := filepath.Join(s.Dir, "postgres")
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir = s.Dir
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: OrdinaryUser()} // Postgres refuses to run as root
		return cmd
	}
	out, err := command(
		"initdb",
		"-D",
		data,
		"-U",
		"kong",
		"-A",
		"trust",
		"-E",
		"UTF8",
		"--no-locale",
		"--no-sync",
	).CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}

	host, port, _ := net.SplitHostPort(freeAddr())
	server := command("postgres", "-D", data, "-h", host, "-p", port, "-k", "", "-F")
	if err := server.Start(); err != nil {
		return err
	}
	_, stop, err := atExit(`kill -QUIT "$1"`, strconv.Itoa(server.Process.Pid))
	if err != nil {
		return errors.Join(err, server.Process.Kill())
	}
	s.cleanups = append(s.cleanups, func() error { return errors.Join(stop(), server.Wait()) })

	for _, n := range nodes {
		n.Settings = append(n.Settings,
			"KONG_DATABASE=postgres", "KONG_PG_HOST="+host, "KONG_PG_PORT="+port,
			"KONG_PG_USER=kong", "KONG_PG_DATABASE=postgres",
			// With these two, a worker serves a change as soon as it has heard of it.
			"KONG_WORKER_CONSISTENCY=strict", "KONG_DB_UPDATE_FREQUENCY=0.1")
	}
	return (*process)(nil).await(func() error {
		return command("pg_isready", "-h", host, "-p", port, "-U", "kong", "-d", "postgres").Run()
	})
}

// startOnPostgres creates Kong's tables and starts the nodes, with no routes.
func (s *Stack) startOnPostgres() error {
	err := s.createDatabase(s.Nodes...)
	if err != nil {
		return err
	}
	return s.eachNode((*Node).Start)
}

// createDatabase gives the nodes a Postgres with Kong's tables.
func (s *Stack) createDatabase(nodes ...*Node) error {
	err := s.startPostgres(nodes)
	if err != nil {
		return err
	}
	return nodes[0].runKong("migrations", "bootstrap")
}

// AwaitChanges waits until the node's one worker serves all that its Admin API has stored. Kong answers a write
// before the worker hears of it, so this makes one more, waits until that is served, and takes it back.
func (n *Node) AwaitChanges() error {
	const route = "/routes/harness-probe"
	token := rand.Text()
	err := errors.Join(
		n.write(http.MethodPut, route, fmt.Sprintf(`{"paths": [%q]}`, ProbePath)),
		n.write(http.MethodPost, route+"/plugins", fmt.Sprintf(
			`{"name": "pre-function", "config": {"access": ["kong.response.exit(200, '%s')"]}}`, token)),
	)
	if err != nil {
		return err
	}
	err = n.proc.await(func() error {
		if r := n.Get(ProbePath); r.Body != token {
			return fmt.Errorf("%s does not serve the latest change: %v", n.URL, r)
		}
		return nil
	})
	return errors.Join(err, n.write(http.MethodDelete, route, ""))
}

// write calls the Admin API, and returns its answer as an error unless that is a success.
func (n *Node) write(method, path, body string) error {
	r := n.Admin(method, path, body)
	if r.Status < http.StatusOK || r.Status >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s%s: %v", method, n.AdminURL, path, r)
	}
	return nil
}
