package harness

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// attach joins the stack of docker-compose.yml by the ports that it publishes.
func (s *Stack) attach() error {
	s.UpstreamAddr = "upstream:8080"
	s.RedisAddr = "redis:6379"
	s.salt = newSalt()
	for _, node := range []struct {
		frontEnd                            FrontEnd
		proxy, admin, limiter, backpressure string // ports
	}{
		{Bridge, "8000", "8001", "9542", "9544"},
		{PDK, "8010", "8011", "9543", "9545"},
	} {
		n := &Node{
			URL:      "http://127.0.0.1:" + node.proxy,
			AdminURL: "http://127.0.0.1:" + node.admin,
			FrontEnd: node.frontEnd,
			stack:    s,
		}
		n.Limiter = &Server{Name: limiterName, MetricsAddr: "127.0.0.1:" + node.limiter, node: n}
		n.Backpressure = &Server{Name: backpressureName, MetricsAddr: "127.0.0.1:" + node.backpressure, node: n}
		var original struct{ Config string }
		r := n.Admin(http.MethodGet, "/config", "")
		if err := json.Unmarshal([]byte(r.Body), &original); err != nil || original.Config == "" {
			return fmt.Errorf("is docker compose up? GET %s/config: %v", n.AdminURL, r)
		}
		s.Nodes = append(s.Nodes, n)
		s.cleanups = append(s.cleanups, func() error { return n.post(original.Config) })
	}
	return s.Load(s.opts.Config)
}

func newSalt() string { return "-" + strings.ToLower(rand.Text()[:8]) }

// addSalt gives each of our plugins below value counters that no earlier spec has used, since the
// servers of Compose cannot be restarted. A namespace gets a suffix, which Metrics removes again,
// and the plugin's id, which is the default namespace, is derived from the salt and its place.
func (s *Stack) addSalt(value any, place string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			s.addSalt(item, fmt.Sprint(place, "/", i))
		}
	case map[string]any:
		config, isPlugin := value["config"].(map[string]any)
		if !isPlugin || value["name"] != limiterName && value["name"] != backpressureName {
			for key, item := range value {
				s.addSalt(item, place+"/"+key)
			}
			return
		}
		sum := sha256.Sum256([]byte(s.salt + place))
		value["id"] = fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
		if namespace, ok := config["namespace"].(string); ok {
			config["namespace"] = namespace + s.salt
		}
	}
}
