package faults

import (
	"io"
	"net/http"
	"os"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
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
