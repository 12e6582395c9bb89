package spec

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// nginxConfig is the policy that kong/examples/nginx.yml translates.
const nginxConfig = `
daemon off; master_process off; pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	limit_req_status 429;
	limit_req_zone $http_x_api_key zone=nodelay:1m rate=100r/m;
	limit_req_zone $http_x_api_key zone=paced:1m rate=100r/m;
	server {
		listen %s;
		location /nodelay { limit_req zone=nodelay burst=20 nodelay; proxy_pass http://%[2]s; }
		location /paced { limit_req zone=paced burst=20; proxy_pass http://%[2]s; }
	}
}`

// startNginx starts nginx in front of the gateway's upstream.
func startNginx(t *testing.T, gw *gatewaytest.Gateway) *harness.Node {
	t.Helper()
	dir, addr := t.TempDir(), fmt.Sprint("127.0.0.1:", redistest.FreePort())
	gw.Must(os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, addr, gw.UpstreamAddr), 0o600))
	return serve(t, gw, addr, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "error.log")
}

// The timeline half fills the burst, overflows it, stays above the rate, pauses and overflows it again.
var timeline = []struct{ atMillis, requests int }{
	{0, 12}, {300, 14}, {900, 2}, {1100, 1}, {1500, 2}, {1700, 1}, {2100, 3}, {2700, 1}, {5100, 2}, {5700, 8},
}

func TestVerdictsMatchNginx(t *testing.T) {
	if _, err := exec.LookPath("nginx"); err != nil {
		t.Skip("needs nginx on PATH")
	}
	gatewaytest.SkipOnCompose(t, "starts nginx")
	t.Parallel()
	gw := gatewaytest.Load(t, example(t, "nginx.yml"))
	nginx := startNginx(t, gw)
	paths := []string{"/nodelay", "/paced"}
	for _, path := range paths {
		for i := range 8 { // so that no worker starts its instance during the timeline
			gw.Get(path, fmt.Sprint("X-API-Key: warm-up-", i)).Expect(200)
		}
	}

	type step struct{ theirs, ours func() []harness.Response }
	steps := map[string][]step{}
	start := time.Now()
	for _, moment := range timeline {
		time.Sleep(time.Until(start.Add(time.Duration(moment.atMillis) * time.Millisecond)))
		for _, path := range paths {
			r := get(path, "X-API-Key: one")
			steps[path] = append(steps[path],
				step{together([]*harness.Node{nginx}, moment.requests, r), together(gw.Nodes, moment.requests, r)})
		}
	}

	for _, path := range paths {
		var theirs, ours []time.Duration // when each admitted request was answered
		for i, s := range steps[path] {
			theirs = append(theirs, admissions(t, start, s.theirs())...)
			ours = append(ours,
				admissions(t, start, s.ours())...)
			t.Logf("%s at %d ms: nginx has admitted %d, the plugin %d",
				path, timeline[i].atMillis, len(theirs), len(ours))
			if difference := len(theirs) - len(ours); difference < -1 || difference > 1 {
				t.Errorf("%s: the verdicts differ by more than one request", path)
			}
		}
		if path == "/paced" {
			slices.Sort(theirs)
			slices.Sort(ours)
			var gaps []time.Duration
			for i := range min(len(theirs), len(ours)) {
				gaps = append(gaps, (theirs[i] - ours[i]).Abs())
			}
			slices.Sort(gaps)
			t.Logf("the two release a request %v apart at the median and %v at most",
				gaps[len(gaps)/2], gaps[len(gaps)-1])
			if gaps[len(gaps)/2] > 600*time.Millisecond {
				t.Error("the pacing differs by more than one request")
			}
		}
	}
}

func admissions(t *testing.T, start time.Time, responses []harness.Response) (answered []time.Duration) {
	t.Helper()
	for _, r := range responses {
		if r.Status == 200 {
			answered = append(answered, answeredAt(r).Sub(start))
		} else if r.Status != 429 {
			t.Errorf("want 200 or 429, got %v", r)
		}
	}
	return answered
}
