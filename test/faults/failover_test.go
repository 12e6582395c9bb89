package faults

import (
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// inEachDeath runs a test for both ways in which a server goes: its process ends, so connections
// are refused, or its machine does, so they are met with silence.
func inEachDeath(t *testing.T, test func(t *testing.T, end func(*redistest.Server))) {
	t.Parallel()
	t.Run("killed", func(t *testing.T) { t.Parallel(); test(t, (*redistest.Server).Kill) })
	t.Run("silent", func(t *testing.T) { t.Parallel(); test(t, func(s *redistest.Server) { must(t, s.Stall()) }) })
}

// expectFailover ends a primary under load in both modes, on two nodes that verify its certificate.
func expectFailover(
	t *testing.T,
	d deployment,
	cert *redistest.Certificate,
	affectedClient func() client,
	endPrimary func(),
) {
	d.TLS = true
	gw := gatewaytest.Start(t, harness.Options{
		Nodes:      2,
		TrustedIPs: "127.0.0.1",
		ServerEnv:  []string{"SSL_CERT_FILE=" + cert.File},
		Config: api(
			"exact",
			daily(plenty)+synchronous+d.fields(),
			"credit",
			daily(plenty)+batched+d.fields(),
			"probe",
			daily(5)+d.fields(),
		),
	})
	warmUp(gw, "credit", batched)
	exact := startTraffic(t, gw, "exact", affectedClient(), newClient(), newClient())
	credit := startTraffic(t, gw, "credit", affectedClient(), newClient(), newClient())

	endPrimary()
	awaitSharing(t, gw, affectedClient)
	exact.await(50)
	loads := map[string]map[client]int{"exact": exact.expectAllPassed(), "credit": credit.expectAllPassed()}

	// What the replica had not received is gone, so only an excess is an error.
	awaitSync(gw)
	ledger, lost := d.ledger(t), 0
	for route, admitted := range loads {
		for c, sent := range admitted {
			got := used(t, ledger, route, c)
			lost += sent - got
			if got > sent || got < sent/2 {
				t.Errorf("Redis holds %d for %s on /%s, which made %d requests", got, c, route, sent)
			}
		}
	}
	t.Logf("%d hits lost; Kong's logs say: %s", lost, stateChanges(gw))
}

func newCertificate(t *testing.T) *redistest.Certificate {
	cert, err := redistest.NewCertificate(t.TempDir())
	must(t, err)
	return cert
}

// envoyproxy/ratelimit#750
func TestSentinelFailoverUnderLoad(t *testing.T) {
	inEachDeath(t, func(t *testing.T, end func(*redistest.Server)) {
		cert := newCertificate(t)
		group := redistest.NewSentinelGroup(t,
			redistest.Options{Cert: cert, Password: "data-admin", Config: []string{documentedUser(t, "limiter")}},
			redistest.Options{Cert: cert, Password: "sentinel-admin", Config: []string{documentedUser(t, "discovery")}})
		d := sentinels(group.Sentinels...).as("limiter")
		d.Addr = group.Primary.Addr() // left over from before the move to Sentinel
		end(group.Sentinels[0])
		expectFailover(t, d, cert, newClient, func() { end(group.Primary) })
	})
}

func TestClusterFailoverUnderLoad(t *testing.T) {
	inEachDeath(t, func(t *testing.T, end func(*redistest.Server)) {
		cert := newCertificate(t)
		cluster := redistest.NewCluster(t,
			redistest.Options{Cert: cert, Password: "admin", Config: []string{documentedUser(t, "limiter")}}, true)
		d := clustered(cluster).as("limiter")
		expectFailover(t, d, cert, func() client {
			return clientOn(t, cluster, 1)
		}, func() { end(cluster.Primaries[1]) })
	})
}
