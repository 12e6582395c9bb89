package faults

import (
	"testing"
	"time"

	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestALostReplyNeverChargesTwice(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (deployment, []*redistest.Proxy){
		"single": func(t *testing.T) (deployment, []*redistest.Proxy) {
			proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
			return single(proxy.Addr()), []*redistest.Proxy{proxy}
		},
		"Sentinel": func(t *testing.T) (deployment, []*redistest.Proxy) {
			proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
			return sentinels(redistest.NewSentinel(t, proxy.Port, redistest.Options{})), []*redistest.Proxy{proxy}
		},
		"Cluster": func(t *testing.T) (deployment, []*redistest.Proxy) {
			cluster := redistest.NewCluster(t, redistest.Options{}, false)
			return clustered(cluster), cluster.Proxy(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, proxies := start(t)
			d.ReadTimeout = time.Second
			gw := gatewaytest.Load(t,
				api("exact", daily(plenty)+synchronous+d.fields(), "credit", daily(plenty)+batched+d.fields()))
			warmUp(gw, "credit", batched)
			exact := startTraffic(t, gw, "exact", newClient(), newClient(), newClient())
			credit := startTraffic(t, gw, "credit", newClient(), newClient(), newClient())

			lose := func(loss redistest.Loss) (lostSoFar int) {
				for _, p := range proxies {
					p.Lose(loss)
					lostSoFar += p.Lost()
				}
				return lostSoFar
			}
			for _, loss := range []redistest.Loss{redistest.HangUp, redistest.Silence} {
				before := lose(loss)
				gw.Eventually("replies are lost", func() bool { return lose(loss) >= before+4 && degraded(gw) })
				exact.await(20)
				lose(redistest.NoLoss)
				gw.Eventually("Redis is used again", func() bool { return !degraded(gw) })
				exact.await(20)
			}
			exactly, onCredit := exact.expectAllPassed(), credit.expectAllPassed()
			d.expectCounts(t, gw, "exact", exactly)
			d.expectCounts(t, gw, "credit", onCredit)
		})
	}
}

func TestABadNetworkLosesAndRepeatsNoCount(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		network := newLink(t, redistest.New(t, redistest.Options{}).Addr())
		d := single(network.Listen)
		d.ReadTimeout = time.Second
		gw := gatewaytest.Load(t, api("a", daily(plenty)+mode+d.fields()))
		warmUp(gw, "a", mode)
		load := startTraffic(t, gw, "a", newClient(), newClient(), newClient())
		for _, toxic := range []struct {
			direction, name, attributes string
			outage                      bool
		}{
			{"downstream", "slicer", `"average_size": 8, "size_variation": 4, "delay": 100`, false},
			{"downstream", "limit_data", `"bytes": 700`, false},
			{"upstream", "limit_data", `"bytes": 20000`, false},
			{"upstream", "latency", `"latency": 1300`, true}, // calls arrive after the node has given up
			{"downstream", "reset_peer", `"timeout": 0`, true},
			{"upstream", "timeout", `"timeout": 0`, true},
		} {
			network.poison(toxic.direction, toxic.name, toxic.attributes)
			gw.Eventually("the nodes notice "+toxic.name, func() bool { return !toxic.outage || degraded(gw) })
			load.await(scaled(40, 200))
			network.heal()
			gw.Eventually("Redis is used again", func() bool { return !degraded(gw) })
		}
		d.expectCounts(t, gw, "a", load.expectAllPassed())
	})
}
