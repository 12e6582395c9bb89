package doctor

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rate-limiting-go/plugin/launcher"
	"rate-limiting-go/plugin/ratelimit/config"
)

// bridgeSuffix ends the version that the bridge's handlers report.
const bridgeSuffix = "+bridge"

// A Node is what Kong's Admin API says of itself at GET /. The zero value knows nothing.
type Node struct {
	Version  string
	Hostname string
	Plugins  struct {
		Available map[string]struct{ Version string } `json:"available_on_server"`
		Enabled   []string                            `json:"enabled_in_cluster"`
	}
	Configuration map[string]json.RawMessage
	PIDs          struct{ Workers []int }

	// Servers is what the bridge says of the node's plugin servers, by name. It is empty on go-pdk.
	Servers map[string]ServerState
}

// A ServerState is how one plugin server stands, as Kong's workers see it.
type ServerState struct {
	Socket    string
	Listening bool
	Launched  bool   // the bridge runs it
	Wanted    bool   // the bridge has tried to start it
	Problem   string // why the bridge cannot

	HasRedisURL bool `json:"has_redis_url"` // Kong's environment gives a launched server a default Redis
}

// LacksRedisURL reports whether the rate limiter's server is known to have no default Redis.
func (n Node) LacksRedisURL() bool {
	server := n.Servers[config.Name]
	return server.Launched && server.Problem == "" && !server.HasRedisURL
}

// IsControlPlane reports whether the node only hands out configuration, and so runs no plugin server.
func (n Node) IsControlPlane() bool { return setting[string](n, "role") == "control_plane" }

// Uses reports whether Kong has an instance of a plugin that the named server serves.
func (n Node) Uses(server string) bool {
	if n.Plugins.Enabled == nil { // a data plane does not say
		return n.Servers[server].Wanted && server != config.Name
	}
	return slices.Contains(n.Plugins.Enabled, server) ||
		server == config.Name && slices.Contains(n.Plugins.Enabled, config.PreauthName)
}

// Bridged reports whether Kong reaches a plugin through the bridge.
func (n Node) Bridged(plugin string) bool {
	return strings.HasSuffix(n.Plugins.Available[plugin].Version, bridgeSuffix)
}

// IsHere reports whether Kong's workers are processes that can be seen from here, and not in a container
// or on another machine.
func (n Node) IsHere() bool {
	_, visible := workerOf(n)
	return visible
}

// Socket returns where Kong looks for a plugin's server, or "" if that is not known.
func (n Node) Socket(plugin string) string {
	if server, known := n.Servers[plugin]; known {
		return server.Socket
	}
	if n.Bridged(plugin) {
		return cmp.Or(setting[string](n, socketSetting(plugin)),
			filepath.Join(setting[string](n, "prefix"), plugin+".socket"))
	}
	for _, server := range setting[[]struct{ Name, Socket string }](n, "pluginservers") {
		if server.Name == plugin {
			return server.Socket
		}
	}
	return ""
}

// SocketHere returns where a plugin's server should listen on this machine: where Kong looks for it if
// Kong runs here, and otherwise where the bridge has put it, or else where the systemd unit puts it.
func (n Node) SocketHere(plugin string) string {
	if path := n.Socket(plugin); path != "" && n.IsHere() {
		return path
	}
	dir := launcher.DirOf(cmp.Or(os.Getenv("KONG_PREFIX"), "/usr/local/kong"), plugin)
	if _, err := os.Stat(string(dir)); err == nil {
		return dir.Socket()
	}
	return filepath.Join("/run", plugin, plugin+".socket")
}

func socketSetting(plugin string) string {
	return "pluginserver_" + strings.ReplaceAll(plugin, "-", "_") + "_socket"
}

// setting returns a setting of kong.conf, or the zero value if it is unset.
func setting[Value any](n Node, name string) (value Value) {
	_ = json.Unmarshal(n.Configuration[name], &value) // Kong spells an empty list as {}
	return value
}

// withoutServer says what becomes of requests while Kong cannot reach a plugin's server.
func (n Node) withoutServer(plugin string) string {
	switch _, loaded := n.Plugins.Available[plugin]; {
	case !loaded:
		return "no request is checked"
	case n.Bridged(plugin):
		return "requests pass unchecked, or get 503 under a strict config"
	}
	return "Kong answers 500"
}
