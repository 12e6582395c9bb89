package packaging_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/test/harness/gatewaytest"
)

type composeService struct {
	Build           struct{ Target string }
	Command         string
	Entrypoint      string
	Environment     map[string]string
	Ports           []string
	Profiles        []string
	Volumes         []string
	StopGracePeriod time.Duration `yaml:"stop_grace_period"`
}

type helmValues struct {
	Env     map[string]string
	Plugins struct {
		PreInstalled string `yaml:"preInstalled"`
	}
	Proxy struct {
		ExternalTrafficPolicy string `yaml:"externalTrafficPolicy"`
	}
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
}

func decode[T any](t *testing.T, file string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(gatewaytest.File(t, file)), &value); err != nil {
		t.Fatal(file, err)
	}
	return value
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	return decode[struct{ Services map[string]composeService }](t, "docker-compose.yml").Services
}

const sidecarValues = "kong/kubernetes/values-sidecar.yaml"

// chartValues returns both sets of values, by their files.
func chartValues(t *testing.T) map[string]helmValues {
	t.Helper()
	values := map[string]helmValues{}
	for _, file := range []string{"kong/kubernetes/values.yaml", sidecarValues} {
		values[file] = decode[helmValues](t, file)
	}
	return values
}

func TestComposeHasANodeOfEachFrontEnd(t *testing.T) {
	services := composeServices(t)
	for node, want := range map[string]string{"kong-1": "kong", "kong-2": "kong-pdk"} {
		if got := services[node].Build.Target; got != want {
			t.Errorf("%s runs the image %q, want %q", node, got, want)
		}
	}
	for setting := range services["kong-1"].Environment {
		if strings.HasPrefix(setting, "KONG_PLUGINSERVER_") || setting == "KONG_LUA_PACKAGE_PATH" {
			t.Errorf("kong-1 should need no %s", setting)
		}
	}
}

func TestComposePublishesPortsOnlyOnLoopback(t *testing.T) {
	for name, service := range composeServices(t) {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
	}
}

func TestComposeRedisOutlivesItsContainer(t *testing.T) {
	redis := composeServices(t)["redis"]
	if !strings.Contains(redis.Command, "--appendonly yes") || !slices.Contains(redis.Volumes, "redis:/data") {
		t.Errorf("Redis runs %q with the volumes %v", redis.Command, redis.Volumes)
	}
}

func TestComposeStartsMonitoringOnlyWhenAsked(t *testing.T) {
	for name, service := range composeServices(t) {
		if optional := name == "prometheus" || name == "grafana"; optional != (len(service.Profiles) > 0) {
			t.Errorf("%s has the profiles %v", name, service.Profiles)
		}
	}
}

func TestEverySupervisorGivesAServerAMinuteToStop(t *testing.T) {
	for name, service := range composeServices(t) {
		runsAServer := strings.HasSuffix(service.Entrypoint, "-go") || service.Build.Target == "kong"
		if runsAServer && service.StopGracePeriod < time.Minute {
			t.Errorf("Compose kills %s after %v", name, service.StopGracePeriod)
		}
	}
	for _, unit := range filesIn(t, "../systemd") {
		if !strings.Contains(gatewaytest.File(t, "kong/systemd/"+unit), "\nTimeoutStopSec=60s\n") {
			t.Errorf("%s lacks TimeoutStopSec=60s", unit)
		}
	}
	const kongsDrain = 25 // the chart's preStop hook, which runs before the sidecar is told to stop
	for file, values := range chartValues(t) {
		if values.GraceSeconds < kongsDrain+60 {
			t.Errorf("with %s, Kubernetes kills the pod after %d s", file, values.GraceSeconds)
		}
	}
}

func TestOnKubernetesKongSeesEachClientsAddress(t *testing.T) {
	for file, values := range chartValues(t) {
		if got := values.Proxy.ExternalTrafficPolicy; got != "Local" {
			t.Errorf("%s: externalTrafficPolicy is %q, so a limit by ip counts the cluster's nodes", file, got)
		}
	}
}

func TestOnKubernetesTheBridgeHidesNoOtherPlugin(t *testing.T) {
	for file, values := range chartValues(t) {
		if values.Env["plugins"] != "" || !strings.Contains(values.Plugins.PreInstalled, "rate-limiting-go") {
			t.Errorf("%s must add to the chart's list of plugins, and not replace it", file)
		}
	}
	paths := strings.Split(chartValues(t)[sidecarValues].Env["lua_package_path"], ";")
	for _, want := range []string{"/run/plugins/lua/?.lua", "/opt/?.lua", "/opt/?/init.lua"} {
		if !slices.Contains(paths, want) {
			t.Errorf("lua_package_path %q lacks %s", paths, want)
		}
	}
}

// `kong restart` stops the nginx that systemd watches, and starts one that it does not.
func TestNoPageTakesKongOutOfSystemd(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	command := regexp.MustCompile(`sudo kong (restart|start|stop|quit)`)
	for _, page := range append(pages, "README.md") {
		page = strings.TrimPrefix(page, "../../")
		if found := command.FindString(gatewaytest.File(t, page)); found != "" {
			t.Errorf("%s says %q: use systemctl", page, found)
		}
	}
}

func TestInstallingNamesTheFirstDeckThatSeesReorderedArrays(t *testing.T) {
	if !strings.Contains(gatewaytest.File(t, "docs/install.md"), "decK 1.54 or later") {
		t.Error("docs/install.md does not ask for decK 1.54 or later")
	}
}

func TestEveryShippedFileNamesTheVersionOfTheMakefile(t *testing.T) {
	version := regexp.MustCompile(`VERSION \?= (\S+)`).FindStringSubmatch(gatewaytest.File(t, "Makefile"))[1]
	named := regexp.MustCompile(`(?:rate-limiting-go[:_-]|(?:VERSION|Release) = "|-go\n  tag: ")(\d+\.\d+\.\d+)`)
	files := []string{
		"README.md", "docs/install.md", "kong/kubernetes/values.yaml", sidecarValues,
		"plugin/server/plugin.go", "kong/lua/kong/plugins/rate-limiting-go/launcher.lua",
	}
	for _, file := range files {
		for _, match := range named.FindAllStringSubmatch(gatewaytest.File(t, file), -1) {
			if match[1] != version {
				t.Errorf("%s names %s, but the version is %s", file, match[0], version)
			}
		}
	}
}
