package faults

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

const reloads = 10

// Kong/kong#8531
func TestReloadsFailNoRequestAndKeepLocalCounts(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, api("a", daily(plenty)+local)).On(0)
	c := newClient()
	load := startTraffic(t, gw, "a", c, c, c, c)
	for range reloads {
		gw.Must(gw.Nodes[0].Reload())
		load.await(10)
	}
	sent := load.expectAllPassed()[c]
	gw.Get("/a", c.header()).Expect(200, fmt.Sprint("RateLimit-Remaining: ", plenty-sent-1))
	if n := runningServers(t, gw.Nodes[0]); n != 1 {
		t.Errorf("%d servers are running", n)
	}
}

// Kong/kong#8531
func TestReloadsLeaveOneOfTheServersThatKongStarts(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Start(
		t,
		harness.Options{
			StartCmd:   true,
			Redis:      true,
			TrustedIPs: "127.0.0.1",
			Config:     api("a", daily(plenty)+patientRedis),
		},
	)
	node, c := gw.Nodes[0], newClient()
	load := startTraffic(t, gw, "a", c, c, c, c)
	for range reloads {
		gw.Must(node.Reload())
		load.await(10)
	}
	gw.Eventually("one server is left", func() bool { return runningServers(t, node) == 1 })
	load.await(100)
	sent := load.stop()[c]

	gw.Eventually("it has taken over the metrics port", func() bool {
		_, err := node.Limiter.Metrics()
		return err == nil
	})
	expectTally(t, gw.Send(20, "/a", c.header()), harness.Tally{200: 20})
	single(gw.RedisAddr).expectCounts(t, gw, "a", map[client]int{c: sent + 20})
}

func runningServers(t *testing.T, node *harness.Node) int {
	out, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	must(t, err)
	servers := 0
	for command := range strings.Lines(string(out)) {
		program, args, _ := strings.Cut(command, " ")
		if strings.HasSuffix(program, "/rate-limiting-go") && strings.Contains(args, node.Dir+" ") {
			servers++
		}
	}
	return servers
}

// Kong/kubernetes-ingress-controller#3128
func TestDefaultNamespacesSurviveAReloadOfEveryNode(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t, fmt.Sprintf(`
services:
  - url: http://upstream:8080
    routes:
      - {name: named, paths: [/named], plugins: [{name: rate-limiting-go, config: {%[1]s}}]}
      - {paths: [/unnamed], plugins: [{name: rate-limiting-go, config: {%[1]s}}]}
`, daily(8)+patientRedis))
	gw.Send(4, "/named")
	gw.Send(4, "/unnamed")
	for _, node := range gw.Nodes {
		gw.Must(node.Reload())
	}
	gw.ExpectAdmitted(4, "/named")
	gw.ExpectAdmitted(4, "/unnamed")
}

// Kong/kong#13599
func TestOnlyATrustedPeerNamesItsClient(t *testing.T) {
	t.Parallel()
	for trusted, secondClientGets := range map[string]int{"127.0.0.1": 3, "192.0.2.1": 0} {
		t.Run("Kong trusts "+trusted, func(t *testing.T) {
			gw := gatewaytest.Start(t, harness.Options{TrustedIPs: trusted, Config: api("a", daily(3))})
			gw.ExpectAdmitted(3, "/a", newClient().header())
			gw.ExpectAdmitted(secondClientGets, "/a", newClient().header())
		})
	}
}
