package spec

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestDryRunRefusesNothingAndItsCountsAreKept(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		config := func(dryRun bool) string { return keyedAPI(fmt.Sprint(hourly(3), mode, ", dry_run: ", dryRun)) }
		both := gatewaytest.Load(t, config(true))
		gw := both.On(0)
		before := gw.Metric("rate_limiting_decisions_total", "outcome=dry_run")
		for _, left := range []int{2, 1, 0, 0, 0} {
			gw.Get("/a", "apikey: alice").Expect(200, fmt.Sprint("RateLimit-Remaining: ", left), "Retry-After:")
		}
		gw.Get("/a", "apikey: bob").Expect(200)
		if got := gw.Metric("rate_limiting_decisions_total", "outcome=dry_run") - before; got != 2 {
			t.Errorf("%v decisions are counted as dry_run, want 2", got)
		}

		both.Load(config(false))
		gw.ExpectAdmitted(0, "/a", "apikey: alice")
		gw.ExpectAdmitted(2, "/a", "apikey: bob")
	})
}

func TestHeaderStyles(t *testing.T) {
	const limits = "limit: [2, 9], window_size: [3600, 86400], window_type: fixed, header_styles: "
	t.Run("epoch", func(t *testing.T) {
		gw := gatewaytest.Load(t, openAPI(limits+"[epoch]"))
		hour := nextHour().Unix()
		day := (hour + 86399) / 86400 * 86400
		gw.Get("/a").Expect(200,
			"X-RateLimit-Limit: 2", "X-RateLimit-Remaining: 1", fmt.Sprint("X-RateLimit-Reset: ", hour),
			"X-RateLimit-Limit-3600: 2", "X-RateLimit-Remaining-3600: 1", fmt.Sprint("X-RateLimit-Reset-3600: ", hour),
			"X-RateLimit-Limit-86400: 9", "X-RateLimit-Remaining-86400: 8",
			fmt.Sprint("X-RateLimit-Reset-86400: ", day),
			"RateLimit-Limit:", "X-RateLimit-Limit-Hour:", "RateLimit:")
	})
	t.Run("ietf", func(t *testing.T) {
		gw := gatewaytest.Load(t, openAPI(limits+"[ietf]"))
		gw.Get("/a").Expect(200, `RateLimit-Policy: "hour";q=2;w=3600, "day";q=9;w=86400`, "RateLimit-Limit:",
			"X-RateLimit-Limit:")
		r := gw.ExpectAdmitted(1, "/a").Expect(429, "X-RateLimit-Limit: 2")
		want := fmt.Sprintf(`"hour";r=0;t=%d, "day";r=7;t=`, r.Int("Retry-After"))
		if !strings.HasPrefix(r.Header.Get("RateLimit"), want) {
			t.Errorf("want RateLimit to begin %s, got %v", want, r.Response)
		}
	})
	t.Run("all, where two styles have one name", func(t *testing.T) {
		gw := gatewaytest.Load(t, openAPI("limit: [2], window_size: [7200], header_styles: [kong, epoch, ietf]"))
		gw.ExpectAdmitted(2, "/a").Expect(429,
			"RateLimit-Limit: 2", "X-RateLimit-Limit: 2", "X-RateLimit-Limit-7200: 2",
			`RateLimit-Policy: "7200";q=2;w=7200`)
	})
}

func TestARefusalsResetIsNeverBeforeThereIsRoom(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(hourly(100)+mode+", rules: [{name: double, cost: 2, "+hourly(4)+"}]")).On(0)
		r := gw.ExpectAdmitted(2, "/a") // a sliding window has room for this cost only after it has ended
		r.Expect(429, "RateLimit-Reset: "+r.Header.Get("Retry-After"))
	})
}

func TestAGRPCCallIsRefusedWithResourceExhausted(t *testing.T) {
	gatewaytest.NeedKong(t)
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	const emptyMessage = "\x00\x00\x00\x00\x00"
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = io.Copy(w, r.Body) // the client checks the echo
		w.Header().Set("Grpc-Status", "0")
	}))
	upstream.Config.Protocols = &h2c
	upstream.Start()
	defer upstream.Close()

	gw := gatewaytest.Start(t, harness.Options{KongEnv: []string{"KONG_NGINX_PROXY_HTTP2=on"}, Config: `
services:
  - url: grpc://` + upstream.Listener.Addr().String() + `
    routes: [{protocols: [grpc], paths: [/bank.Payments/]}]
plugins: [{name: rate-limiting-go, config: {` + hourly(1) + `, identifier: ip}}]`})
	client := &http.Client{Transport: &http.Transport{Protocols: &h2c}}
	defer client.CloseIdleConnections()
	call := func() (header http.Header, body string) {
		resp, err := client.Post(gw.Nodes[0].URL+"/bank.Payments/Create", "application/grpc",
			strings.NewReader(emptyMessage))
		gw.Must(err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		gw.Must(err)
		return resp.Header, string(text)
	}

	if header, body := call(); body != emptyMessage || header.Get("RateLimit-Remaining") != "0" {
		t.Errorf("the first call got %v and %q", header, body)
	}
	const resourceExhausted = "8"
	header, body := call()
	if header.Get("Grpc-Status") != resourceExhausted || header.Get("Grpc-Message") != "API rate limit exceeded" ||
		header.Get("Content-Type") != "application/grpc" || header.Get("Retry-After") == "" ||
		body != "" {
		t.Errorf("the second call got %v and %q", header, body)
	}
}
