package bridge

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/plugin/bridge"
	"rate-limiting-go/test/harness"
)

const outageConfigs = `
/tolerant: {limit: [1000000], window_size: [3600], identifier: ip, bypass: {header_name: X-Pass, header_value: secret}}
/strict: {limit: [1000000], window_size: [3600], identifier: ip, fault_tolerant: false}
/dry: {limit: [5], window_size: [3600], fault_tolerant: false, dry_run: true}
/identified: {limit: [5], window_size: [3600], on_missing_identifier: reject}
/verified: {limit: [5], window_size: [3600], rules: [
  {name: r, limit: [5], window_size: [60], identifier: header, header_name: X-Id, verify_header: true}]}`

func (r *rig) awaitLimiting() {
	r.t.Helper()
	r.eventually("the server is used", func() bool { return r.Get("/strict").Status == 200 })
}

func TestWithoutAServerTheConfigDecides(t *testing.T) {
	for name, outage := range map[string]struct{ begin, end func(*rig) }{
		"killed": {(*rig).killServer, (*rig).startServer},
		"frozen": {
			func(r *rig) {
				must(r.t, r.server.Process.Signal(syscall.SIGSTOP))
				_, err := syscall.Wait4(r.server.Process.Pid, nil, syscall.WUNTRACED, nil)
				must(r.t, err)
			},
			func(r *rig) { must(r.t, r.server.Process.Signal(syscall.SIGCONT)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, limiter, outageConfigs, nil)
			r.awaitLimiting()
			outage.begin(r)
			for _, path := range []string{"/strict", "/identified", "/verified"} {
				r.expect(r.Get(path), 503, "Retry-After: 2")
			}
			r.expect(r.Get("/dry"), 200)
			passed := r.expect(r.Get("/tolerant", "X-Pass: secret", "X_Pass: secret"), 200, "RateLimit-Limit:")
			if strings.Contains(passed.Body, "secret") {
				t.Errorf("the upstream got the bypass secret: %v", passed)
			}
			if got := r.Flood(200, 4, harness.Request{Path: "/tolerant"}); got[200] != 200 {
				t.Errorf("statuses %v", got)
			}

			outage.end(r)
			r.awaitMetric(202, "rate_limiting_unchecked_requests_total", "outcome=allowed")
			r.awaitMetric(3, "rate_limiting_unchecked_requests_total", "outcome=unavailable")
			r.expect(r.Get("/strict"), 200)
			// Nginx's own word on a reset.
			log := strings.Replace(r.log(), "[error]", "", strings.Count(r.log(), "recv() failed"))
			if strings.Count(log, "[error]")+strings.Count(log, "[crit]") != 1 ||
				strings.Count(log, "is available again") != 1 {
				t.Errorf("want one line for each change of state, got:\n%s", log)
			}
		})
	}
}

func TestABusyWorkerIsNotTakenForAFrozenServer(t *testing.T) {
	r := start(t, limiter, outageConfigs, nil)
	for range 2 { // before and after it has connected
		r.expect(r.Get("/strict", "Stall: yes"), 200)
	}
	if log := r.log(); strings.Contains(log, "unavailable") {
		t.Error(log)
	}
}

// flood sends requests to /strict until stop is called, which returns their statuses.
func (r *rig) flood() (stop func() harness.Tally) {
	stopping, result := make(chan struct{}), make(chan harness.Tally)
	go func() {
		total := harness.Tally{}
		for {
			select {
			case <-stopping:
				result <- total
				return
			default:
			}
			for status, n := range r.Flood(8, 8, harness.Request{Path: "/strict"}) {
				total[status] += n
			}
		}
	}()
	return func() harness.Tally {
		close(stopping)
		return <-result
	}
}

func TestReplacingTheServerAndReloadingNginxFailNoRequest(t *testing.T) {
	r := start(t, limiter, outageConfigs, nil)
	stop := r.flood()
	for range 3 {
		old, worker := r.server, r.Get("/no-plugin").Header.Get("Worker")
		r.metricsAddr = freeAddr()
		r.startServer()
		must(t, old.Process.Signal(syscall.SIGTERM))
		must(t, old.Wait())

		must(t, r.nginx.Process.Signal(syscall.SIGHUP))
		r.eventually("the old worker has exited", func() bool {
			_, err := os.Stat("/proc/" + worker)
			return os.IsNotExist(err)
		})
	}
	got := stop()
	// Nginx drops connections that are idle at a reload.
	maps.DeleteFunc(got, func(status, _ int) bool { return status == 0 })
	if len(got) != 1 || got[200] == 0 || strings.Contains(r.log(), "unavailable") {
		t.Errorf("statuses %v; nginx logged:\n%s", got, r.log())
	}
}

func TestAServerThatBreaksTheProtocolIsAnOutage(t *testing.T) {
	nextRelease := fmt.Sprintf("BRDG %s protocol %d\n", limiter, bridge.Protocol+1)
	for name, c := range map[string]struct{ sends, logged string }{
		"another version":    {nextRelease, "install both from one release"},
		"no greeting":        {"", "hung up without a greeting"},
		"an oversized frame": {bridge.Greeting(limiter) + "ffffffff", "malformed frame"},
		"a malformed frame":  {bridge.Greeting(limiter) + "00000002\x09\x05", "is unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, limiter, outageConfigs, nil)
			r.killServer()
			socket := filepath.Join(r.dir, limiter+".socket")
			must(t, os.Remove(socket))
			impostor, err := net.Listen("unix", socket)
			must(t, err)
			go func() {
				for conn, err := impostor.Accept(); err == nil; conn, err = impostor.Accept() {
					go sayAndListen(conn, c.sends)
				}
			}()

			r.expect(r.Get("/strict"), 503)
			r.eventually("the cause is logged", func() bool { return strings.Contains(r.log(), c.logged) })
			must(t, impostor.Close())
			r.startServer()
			r.awaitLimiting()
		})
	}
}

// sayAndListen sends text and waits for the bridge to hang up. With no text, it hangs up itself.
func sayAndListen(conn net.Conn, text string) {
	defer conn.Close()
	if text != "" {
		_, _ = io.WriteString(conn, text) // the bridge may have hung up
		_, _ = io.Copy(io.Discard, conn)
	}
}
