package faults

import (
	"io"
	"net/http"
	"os"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// The bridge hangs up on a frozen server that has a report in its socket. When that server thaws, it charges Redis
// and has nobody to answer. Then it is killed, and the bridge sends the report to the next.
func TestAReplyThatAKilledServerHasChargedIsNotChargedAgain(t *testing.T) {
	gatewaytest.NeedBridge(t)
	inRedisModes(t, func(t *testing.T, mode string) {
		const replies, cost = 3, 40
		arrived, resume := make(chan struct{}), make(chan struct{})
		gw := gatewaytest.Start(t, harness.Options{
			Redis: true, Workers: 1,
			Config: api("a", daily(plenty)+", on_reply: {cost_header: X-Cost}"+mode+patientRedis, "b", daily(plenty)),
			Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "held" {
					arrived <- struct{}{}
					<-resume
				}
				w.Header().Set("X-Cost", "40")
				_, _ = io.WriteString(w, "ok") // the client reports a failure
			}),
		})
		server := gw.Nodes[0].Limiter
		ledger := single(gw.RedisAddr).ledger(t)
		awaitUsed := func(want int) {
			t.Helper()
			gw.Eventually("Redis has the cost", func() bool { return used(t, ledger, "a", "127.0.0.1") >= want })
		}

		for range replies {
			go func() {
				if response, err := http.Get(gw.Nodes[0].URL + "/a?held"); err == nil {
					response.Body.Close()
				}
			}()
			<-arrived
		}
		gw.Must(os.Remove(server.Socket)) // so that the bridge does not come back to this server
		gw.Must(server.Freeze())
		close(resume)
		gw.Send(1, "/b") // which passes once the bridge has hung up
		gw.Must(server.Thaw())
		awaitUsed(replies * cost)

		gw.Must(server.Restart())
		gw.Eventually("the next server has the reports", func() bool {
			return gw.Metric("rate_limiting_reply_cost_total") == replies*cost
		})
		gw.Send(1, "/a")
		awaitUsed((replies + 1) * cost)
		awaitSync(gw)
		if got := used(t, ledger, "a", "127.0.0.1"); got != (replies+1)*cost {
			t.Errorf("Redis has %d, want %d", got, (replies+1)*cost)
		}
	})
}

// Redis drops the commands that it has put off for a client, when that client dies.
func TestAReplyThatAKilledServerHadYetToChargeIsChargedByTheNext(t *testing.T) {
	gatewaytest.NeedBridge(t)
	t.Parallel()
	const count = 3
	redis := redistest.New(t, redistest.Options{})
	d := single(redis.Addr()).patient()
	upstream := newStreams()
	gw := gatewaytest.Start(t, harness.Options{Upstream: upstream, Config: api("a", tokenLimit+synchronous+d.fields())})
	upstream.open(t, gw.Nodes[0], count)

	must(t, redis.Client().Do(t.Context(), "CLIENT", "PAUSE", 60_000, "WRITE").Err())
	upstream.end(t)
	gw.Eventually("the server has the reports", func() bool {
		return gw.Metric("rate_limiting_replies_total") == count
	})
	gw.Nodes[0].Limiter.Kill()
	gw.Eventually("Redis has dropped its commands", func() bool {
		return redis.Client().InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == "0"
	})
	must(t, redis.Client().ClientUnpause(t.Context()).Err())
	gw.Must(gw.Nodes[0].Limiter.Start())

	ledger := d.ledger(t)
	gw.Eventually("Redis has what the streams reported", func() bool {
		return used(t, ledger, "a", "127.0.0.1") == count*(streamInput+streamOutput)
	})
}
