package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/server"
)

// testedKong is the release line that the specs run on.
const testedKong = "3.9"

// bridgePath is where the bridge describes its node, on Kong's Admin API and Status API.
const bridgePath = "/rate-limiting-go"

const adminCheck = "admin api"

// Kong checks the Admin API, Kong's version and that the plugin is loaded. The node is the zero value if
// the API does not answer.
func Kong(ctx context.Context, admin *kongadmin.Client) (Node, []Result) {
	var node Node
	err := admin.Get(ctx, "/", &node)
	if err != nil || node.Plugins.Available == nil {
		return Node{}, explainSilence(ctx, admin, err)
	}
	if node.Bridged(config.Name) {
		var seen Node
		_ = admin.Get(ctx, bridgePath, &seen) // a gateway in front of the API may not expose it
		node.Servers = seen.Servers
	}
	return node, append([]Result{ok(adminCheck, "%s answers GET /", admin)}, nodeChecks(node)...)
}

// DataPlane is [Kong] for a node without an Admin API, whose bridge answers on the Status API. It returns no
// result if it does not.
func DataPlane(ctx context.Context, status *kongadmin.Client) (Node, []Result) {
	var node Node
	err := status.Get(ctx, bridgePath, &node)
	if err != nil || node.Servers == nil {
		return Node{}, nil
	}
	answers := ok("status api", "%s answers for a node without an Admin API, whose configs are not checked", status)
	return node, append([]Result{answers}, nodeChecks(node)...)
}

func nodeChecks(node Node) []Result {
	_, isLoaded := node.Plugins.Available[config.Name]
	loaded := plugin(isLoaded)
	if isLoaded && node.Plugins.Enabled != nil && !node.Uses(config.Name) {
		loaded = warning("plugin", config.Name+" is loaded, but nothing is limited by it",
			"add an instance to a service, a route or the whole gateway")
	}
	return slices.Concat([]Result{version(node.Version), loaded}, frontEnds(node), launches(node))
}

// explainSilence says why GET / gave err, or gave no description of a Kong.
func explainSilence(ctx context.Context, admin *kongadmin.Client, err error) []Result {
	const findIt = "start Kong and pass the address of its admin_listen, not its proxy, as --admin; " +
		"for a data plane, pass that of its status_listen, or on go-pdk --only socket,redis"
	if err == nil {
		return []Result{failed(adminCheck, fmt.Sprintf("%s is not Kong's Admin API", admin), findIt)}
	}
	detail := fmt.Sprintf("%s: %v", admin, err)
	answer, answered := errors.AsType[*kongadmin.StatusError](err)
	switch {
	case answered && (answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden):
		return []Result{failed(adminCheck, detail, "put the credential in "+kongadmin.HeaderEnv+", as 'Name: value'")}
	case !answered || answer.Status != http.StatusInternalServerError:
		return []Result{failed(adminCheck, detail, findIt)}
	}

	// The rest of the API still works when only GET / is broken.
	var list struct {
		Enabled []string `json:"enabled_plugins"`
	}
	if admin.Get(ctx, "/plugins/enabled", &list) != nil {
		return []Result{failed(adminCheck, detail, "see Kong's error log")}
	}
	const stopStarting = "Kong 3.9 does this when it starts a plugin server itself. Unset every " +
		"pluginserver_*_start_cmd, and let the bridge run the server or run it beside Kong. Keep its binary out of " +
		"/usr/local/bin, or Kong will start it anyway. If that is not the cause, see Kong's error log"
	return []Result{
		failed(adminCheck, detail+", which stops decK and the ingress controller", stopStarting),
		version(strings.TrimPrefix(answer.Server, "kong/")),
		plugin(slices.Contains(list.Enabled, config.Name)),
	}
}

func version(text string) Result {
	const check = "kong version"
	var major, minor int
	_, err := fmt.Sscanf(text, "%d.%d", &major, &minor)
	switch {
	case err != nil:
		return warning(check, "Kong does not tell its version",
			"run 'kong version'; the plugin is tested on "+testedKong)
	case major < 3:
		return failed(check, text+" is too old", "upgrade to Kong "+testedKong)
	case fmt.Sprint(major, ".", minor) != testedKong:
		return warning(check, "this is Kong "+text+", and the plugin is tested on "+testedKong,
			"try your limits on it before relying on them")
	}
	return ok(check, "%s", text)
}

func plugin(loaded bool) Result {
	if loaded {
		return ok("plugin", "%s is loaded", config.Name)
	}
	return failed("plugin", config.Name+" is not loaded",
		"set plugins = bundled,rate-limiting-go and restart Kong; on go-pdk, name it in pluginserver_names too")
}

// frontEnds says how Kong reaches each of our plugins that it has loaded.
func frontEnds(node Node) (results []Result) {
	const check = "front end"
	for _, name := range []string{config.Name, config.PreauthName, backpressure.Name} {
		loaded, isLoaded := node.Plugins.Available[name]
		release, bridged := strings.CutSuffix(loaded.Version, bridgeSuffix)
		subject := name
		if node.IsControlPlane() {
			subject = "on the control plane, " + name
		}
		switch {
		case !isLoaded:
		case !bridged:
			results = append(results, ok(check, "%s uses go-pdk, Kong's protocol for external plugins", subject))
		case release != server.Release:
			const differ = "%s uses the bridge of release %s, and this ratelimitctl is %s"
			results = append(results, warning(check, fmt.Sprintf(differ, subject, release, server.Release),
				"install the Lua files, the server and ratelimitctl from one release, and run 'kong reload'"))
		default:
			results = append(results, ok(check, "%s uses the bridge, release %s", subject, release))
		}
	}
	return results
}

// launches says how the servers stand that the bridge runs.
func launches(node Node) (results []Result) {
	const check = "launcher"
	for _, name := range []string{config.Name, backpressure.Name} {
		state := node.Servers[name]
		switch {
		case !state.Launched:
		case state.Problem != "" && !state.Wanted:
			results = append(results, warning(check, "the bridge could not start "+name+": "+state.Problem,
				"put that right and reload Kong, before a config uses this plugin"))
		case state.Problem != "":
			results = append(results, failed(check, "the bridge cannot start "+name+": "+state.Problem,
				"put that right and reload Kong; after a change to its environment, restart it"))
		case !state.Wanted:
			results = append(results, ok(check, "the bridge will start %s once a config uses it", name))
		case !state.Listening:
			results = append(results, failed(check, name+" is not running, so "+node.withoutServer(name),
				"the bridge keeps starting it; Kong's error log says why it ends"))
		default:
			results = append(results, ok(check, "the bridge runs %s", name))
		}
	}
	return results
}
