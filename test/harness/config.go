package harness

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load replaces every node's configuration through POST /config, or in hybrid mode through decK, and
// waits until all workers serve it. Counts are kept. If a node refuses it, the error holds its answer.
//
// config is a declarative file, with these conveniences:
//   - _format_version may be left out, and tabs that begin a line are dropped;
//   - upstream:8080 becomes the stack's upstream;
//   - ${REDIS_HOST}, ${REDIS_PORT} and ${DIR} become the stack's Redis and its Dir.
func (s *Stack) Load(config string) error {
	config, token, err := s.render(config)
	if err != nil {
		return err
	}
	if s.ControlPlane != nil {
		err = s.syncControlPlane(config)
	} else {
		err = s.eachNode(func(n *Node) error { return n.post(config) })
	}
	if err != nil {
		return err
	}
	if err := s.remember(config, token); err != nil {
		return err
	}
	return s.eachNode(func(n *Node) error {
		_, err := n.awaitWorkers(nil)
		return err
	})
}

// remember keeps a configuration for the nodes' next start or reload.
func (s *Stack) remember(config, token string) error {
	s.loaded = token
	if s.Gateway == Compose {
		return nil
	}
	return os.WriteFile(s.configFile(), []byte(config), 0o644)
}

func (s *Stack) configFile() string { return filepath.Join(s.Dir, "kong.yml") }

var leadingTabs = regexp.MustCompile(`(?m)^\t+`)

// render returns the text that Kong gets, and the token by which its workers will confirm it.
func (s *Stack) render(config string) (text, token string, err error) {
	redisHost, redisPort, _ := net.SplitHostPort(s.RedisAddr) // both empty without Redis
	config = strings.NewReplacer(
		"upstream:8080", s.UpstreamAddr,
		"${REDIS_HOST}", redisHost,
		"${REDIS_PORT}", redisPort,
		"${DIR}", s.Dir,
	).Replace(leadingTabs.ReplaceAllString(config, ""))

	file := map[string]any{"_format_version": "3.0"}
	if err := yaml.Unmarshal([]byte(config), &file); err != nil {
		return "", "", fmt.Errorf("declarative config: %w", err)
	}
	if s.Gateway == Compose {
		s.addSalt(file, "")
	}
	token = rand.Text()
	if s.Gateway != StandIn {
		routes, _ := file["routes"].([]any)
		file["routes"] = append(routes, probeRoute(token))
	}
	out, err := json.Marshal(file)
	return string(out), token, err
}

// ProbePath is the path of a route that the harness adds on real Kong. Its requests reach no
// plugin's access phase, but a global logging plugin records them.
const ProbePath = "/harness-probe"

// probeRoute answers with the configuration's token and the worker that served it. Kong accepts a
// configuration before its workers have it, and offers no other way to ask each one.
func probeRoute(token string) json.RawMessage {
	return fmt.Appendf(nil, `{
		"name": "harness-probe", "paths": [%q], "hosts": ["127.0.0.1"], "headers": {"harness-probe": ["1"]},
		"plugins": [{"name": "pre-function", "config": {"access": [
			"kong.response.exit(200, table.concat({'%s', ngx.worker.id(), ngx.worker.count(), ngx.worker.pid()}, ' '))"
		]}}]}`, ProbePath, token)
}

// awaitWorkers waits until every worker, not counting those in retired, serves the configuration
// that was loaded last, and returns their process ids.
func (n *Node) awaitWorkers(retired []int) ([]int, error) {
	if n.stack.Gateway == StandIn {
		return []int{n.proc.cmd.Process.Pid}, n.proc.await(func() error { return n.Admin(http.MethodGet, "/", "").Err })
	}
	pids := map[int]int{}
	err := n.proc.await(func() error {
		for range 8 {
			var token string
			var id, count, pid int
			r := n.Get(ProbePath, "Harness-Probe: 1")
			if _, err := fmt.Sscan(r.Body, &token, &id, &count, &pid); err != nil || token != n.stack.loaded {
				return fmt.Errorf("%s does not serve the new configuration: %v", n.URL, r)
			}
			if !slices.Contains(retired, pid) {
				pids[id] = pid
			}
			if len(pids) == count {
				return nil
			}
		}
		return fmt.Errorf("only %d of the workers of %s have answered", len(pids), n.URL)
	})
	return slices.Sorted(maps.Values(pids)), err
}

// post sends a configuration to the Admin API.
func (n *Node) post(config string) error {
	var body bytes.Buffer
	if err := json.NewEncoder(&body).Encode(map[string]string{"config": config}); err != nil {
		return err
	}
	var r Response
	err := n.proc.await(func() error {
		r = n.Admin(http.MethodPost, "/config", body.String())
		if r.Status == http.StatusTooManyRequests {
			return fmt.Errorf("%s is still loading the previous configuration", n.AdminURL)
		}
		return nil
	})
	if err == nil && r.Status != http.StatusCreated {
		return fmt.Errorf("POST %s/config: %v", n.AdminURL, r)
	}
	return err
}
