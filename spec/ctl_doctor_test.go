package spec

import (
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

type doctorReport struct {
	Checks []struct{ Check, Status, Fix string }
}

// expectDiagnosis runs doctor on the first node. With a check named, that alone must fail, and its
// remedy must hold the given words.
func expectDiagnosis(t *testing.T, gw *gatewaytest.Gateway, check, remedy string, flags ...string) {
	t.Helper()
	node, exit := gw.Nodes[0], min(len(check), 1)
	args := append([]string{"doctor", "--admin", node.AdminURL, "--socket", node.Limiter.Socket, "--redis", "redis://" + gw.RedisAddr}, flags...)
	for _, c := range ctlJSON[doctorReport](t, exit, args...).Checks {
		if (c.Status == "failed") != (c.Check == check) || c.Check == check && !strings.Contains(c.Fix, remedy) {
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
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Workers: 1, Config: openAPI(hourly(5)), ServerFlags: []string{"-socket-mode", "0600"}})
	if gw.Get("/a").Status == 200 {
		t.Skip("Kong's workers run as the socket's owner, since this test is not run by root")
	}
	expectDiagnosis(t, gw, "socket access", "-socket-mode")
}
