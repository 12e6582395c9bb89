package spec

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

type doctorReport struct {
	Checks []struct{ Check, Status, Fix string }
}

// expectDiagnosis runs doctor on the first node. With a check named, that alone must fail, and its
// remedy must hold the given words.
func expectDiagnosis(t *testing.T, gw *gatewaytest.Gateway, check, remedy string, flags ...string) {
	t.Helper()
	node, exit := gw.Nodes[0], min(len(check), 1)
	args := append(
		[]string{
			"doctor",
			"--admin",
			node.AdminURL,
			"--socket",
			node.Limiter.Socket,
			"--redis",
			"redis://" + gw.RedisAddr,
		},
		flags...)
	for _, c := range ctlJSON[doctorReport](t, exit, args...).Checks {
		if c.Status == "failed" && (c.Check != check || !strings.Contains(c.Fix, remedy)) {
			t.Errorf("got %+v, want only %q to fail, with %q as its remedy", c, check, remedy)
		}
	}
}

func TestDoctorFindsEachPartThatIsDown(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1, Config: openAPI(hourly(5))})
	node := gw.Nodes[0]
	if gw.Gateway == harness.Kong {
		expectDiagnosis(t, gw, "", "", "--strict")
	} else { // the stand-in has no version
		expectDiagnosis(t, gw, "", "")
	}
	expectDiagnosis(t, gw, "admin api", "not its proxy", "--admin", node.URL)

	gw.Redis.Kill()
	expectDiagnosis(t, gw, "redis login", "that Redis runs")
	gw.Must(gw.Redis.Restart())

	node.Limiter.Kill()
	expectDiagnosis(t, gw, "socket", "start rate-limiting-go again")
	gw.Must(node.Limiter.Start())
	expectDiagnosis(t, gw, "", "")

	gw.Must(node.Stop())
	gw.Must(node.Limiter.Start())
	expectDiagnosis(t, gw, "admin api", "start Kong")
}

func TestDoctorFindsThatKongLacksThePlugin(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1, KongEnv: []string{"KONG_PLUGINS=bundled"}})
	expectDiagnosis(t, gw, "plugin", "pluginserver_names")
}

func TestDoctorFindsThatKongStartsTheServer(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1, StartCmd: true})
	expectDiagnosis(t, gw, "admin api", "start_cmd")
}

func TestDoctorFindsASocketClosedToKong(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Start(t, harness.Options{
		Redis:       true,
		Workers:     1,
		Config:      openAPI(hourly(5) + ", fault_tolerant: false"),
		ServerFlags: []string{"-socket-mode", "0600"},
	})
	if gw.Get("/a").Status == 200 {
		t.Skip("Kong's workers run as the socket's owner, since this test is not run by root")
	}
	expectDiagnosis(t, gw, "socket access", "-socket-mode")
}

func TestDoctorNamesTheFrontEndAndFindsKongsSockets(t *testing.T) {
	gatewaytest.NeedKong(t)
	config := openAPI(hourly(5)) + "  - {name: backpressure-go, config: {max_concurrent: 5}}\n"
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1, Backpressure: true, Config: config})
	node := gw.Nodes[0]
	gw.Get("/a").Expect(200)
	want := map[harness.FrontEnd]string{harness.Bridge: " uses the bridge", harness.PDK: " uses go-pdk"}[node.FrontEnd]
	text := ctl(t, 0, "doctor", "--strict", "--only", "kong,socket", "--admin", node.AdminURL, "--metrics",
		"http://"+node.Limiter.MetricsAddr+"/metrics")
	if !strings.Contains(text, "rate-limiting-go"+want) || !strings.Contains(text, "backpressure-go"+want) {
		t.Errorf("doctor does not say that each plugin%s:\n%s", want, text)
	}

	node.Backpressure.Kill()
	expectDiagnosis(t, gw, "socket", "start backpressure-go again", "--only", "kong,socket")
}

func TestDoctorFindsThatKongLooksForAnotherSocket(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, openAPI(hourly(5)))
	if len(gw.Nodes) < 2 || gw.Nodes[1].Limiter.Socket == "" {
		t.Skip("needs the socket of a second node")
	}
	expectDiagnosis(t, gw, "socket path", "pluginserver_rate_limiting_go_socket", "--socket",
		gw.Nodes[1].Limiter.Socket)
}

func expectToSay(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("doctor does not say %q:\n%s", phrase, text)
		}
	}
}

func TestDoctorKnowsAServerThatTheBridgeRuns(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{
		Launched: true, Redis: true, Workers: 1, Backpressure: true, Config: openAPI(hourly(5)),
		Adjust: func(_ int, n *harness.Node) { n.User = harness.OrdinaryUser() },
	})
	node := gw.Nodes[0]
	doctor := []string{"doctor", "--strict", "--admin", node.AdminURL, "--redis", "redis://" + gw.RedisAddr}
	gw.Get("/a").Expect(200, "RateLimit-Remaining: 4")
	expectToSay(t, ctl(t, 0, doctor...), "the bridge runs rate-limiting-go", "rate-limiting-go reports no trouble",
		"will start backpressure-go once a config uses it")

	gw.Load(openAPI("limit: [5], window_size: [2592000], window_type: fixed, calendar: true"))
	expectToSay(t, ctl(t, 1, doctor...), "over 30 days, and Redis saves nothing")
	gw.Load(openAPI(hourly(5)))

	dir := string(node.Limiter.LaunchDir())
	gw.Must(os.Chmod(dir, 0o500))
	gw.Must(node.Reload())
	gw.Eventually("only new workers are left", func() bool { return len(node.Children()) == 1 })
	expectToSay(t, ctl(t, 1, doctor...), "cannot start rate-limiting-go: cannot write to the directory "+dir)
	gw.Must(os.Chmod(dir, 0o700))

	gw.Must(node.Quit())
	gw.Must(os.Remove(filepath.Join(gw.Dir, "rate-limiting-go")))
	gw.Must(node.Start())
	expectToSay(t, ctl(t, 1, doctor...), "cannot start rate-limiting-go: the server's binary is missing")
}

func TestDoctorFindsAWrongFlagOfAServerThatTheBridgeRuns(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{
		Launched: true, Workers: 1, Config: openAPI(hourly(5)), ServerFlags: []string{"-max-kees", "5"},
	})
	const cause = "the server did not start: flag provided but not defined: -max-kees"
	gw.Eventually("Kong's log has the cause", func() bool { return strings.Contains(gw.Nodes[0].Log(), cause) })
	expectToSay(t, ctl(t, 1, "doctor", "--only", "kong,socket", "--admin", gw.Nodes[0].AdminURL), cause)
}

func TestDoctorFindsThatKongWasNotGivenTheRedisURL(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{Launched: true, Workers: 1, Config: openAPI(hourly(5))})
	gw.Must(gw.Nodes[0].Limiter.AwaitLaunch())
	doctor := []string{"doctor", "--admin", gw.Nodes[0].AdminURL}
	expectToSay(t, ctl(t, 0, doctor...), "this node has no Redis, and counts by itself")

	binary, err := harness.Build("cmd/ratelimitctl")
	gw.Must(err)
	command := exec.Command(binary, doctor...)
	command.Env = []string{"RATE_LIMITING_REDIS_URL=redis://" + redistest.New(t, redistest.Options{}).Addr()}
	out, err := command.CombinedOutput()
	if err == nil {
		t.Error("doctor has passed it")
	}
	expectToSay(t, string(out), "is set here but not for Kong")
}

func TestDoctorKnowsHybridMode(t *testing.T) {
	gw := gatewaytest.Start(t, harness.Options{
		Launched: true, Hybrid: true, Nodes: 2, Workers: 1, Redis: true, Config: openAPI(hourly(5)),
	})
	gw.ExpectAdmitted(5, "/a")
	doctor := func(api string, flags ...string) string {
		return ctl(t, 0, append([]string{"doctor", "--admin", api, "--redis", "redis://" + gw.RedisAddr}, flags...)...)
	}
	gw.Eventually("both data planes have reported", func() bool {
		return strings.Contains(doctor(gw.ControlPlane.AdminURL), "2 are connected and run one configuration")
	})
	expectToSay(t, ctl(t, 0, "doctor", "--admin", gw.ControlPlane.AdminURL), "nothing here names a Redis")
	first, second := gw.Nodes[0].Limiter.MetricsAddr, gw.Nodes[1].Limiter.MetricsAddr
	text := doctor(gw.ControlPlane.AdminURL, "--strict",
		"--metrics", "http://"+first+"/metrics", "--metrics", "http://"+second+"/metrics")
	expectToSay(t, text, "on the control plane, rate-limiting-go uses the bridge",
		first+" reports no trouble", second+" reports no trouble")
	expectToSay(t, doctor(gw.Nodes[0].StatusURL, "--strict"), "the bridge runs rate-limiting-go", "reports no trouble")
}

// The bridge's schema refuses this config, so only go-pdk can run it.
func TestDoctorFindsAMistakeThatKongAccepted(t *testing.T) {
	gatewaytest.NeedKong(t)
	gatewaytest.NeedPDK(t)
	gw := gatewaytest.Load(t, openAPI(hourly(5)+", rules: [{name: dear, cost: 9, "+hourly(5)+"}]"))
	expectDiagnosis(t, gw, "config", "correct the config")
}
