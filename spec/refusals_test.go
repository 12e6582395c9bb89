package spec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestARefusalLooksLikeKongsOwn(t *testing.T) {
	gatewaytest.NeedKong(t)
	template := filepath.Join(t.TempDir(), "error.txt")
	if err := os.WriteFile(template, []byte("Sorry: %s (%s)"), 0o644); err != nil {
		t.Fatal(err)
	}
	gw := gatewaytest.Start(t, harness.Options{KongEnv: []string{"KONG_ERROR_TEMPLATE_PLAIN=" + template}, Config: `
services:
  - url: http://upstream:8080
    routes:
      - {name: ours, paths: [/ours], plugins: [{name: rate-limiting-go, config: {` + hourly(1) + `}}]}
      - {name: kongs, paths: [/kongs], plugins: [{name: rate-limiting, config: {hour: 1}}]}`})
	for _, path := range []string{"/ours", "/kongs"} {
		gw.Eventually(path+" refuses", func() bool { return gw.Get(path).Status == 429 })
	}
	for _, accept := range []string{
		"*/*", "application/json", "text/html", "text/plain", "application/xml;q=0.9, text/html;q=0.1", "image/png",
	} {
		var seen [2]string
		for i, path := range []string{"/ours", "/kongs"} {
			r := gw.Get(path, "Accept: "+accept).Expect(429)
			body := strings.Replace(r.Body, r.Header.Get("X-Kong-Request-Id"), "ID", 1)
			seen[i] = r.Header.Get("Content-Type") + "\n" + body
		}
		if seen[0] != seen[1] || !strings.Contains(seen[0], "ID") {
			t.Errorf("for %s we send\n%s\nand Kong sends\n%s", accept, seen[0], seen[1])
		}
	}
}

func TestAMessageStaysTextInEveryTemplate(t *testing.T) {
	const message = `100% <b>"no"</b> \ & more`
	gw := gatewaytest.Load(t, openAPI(hourly(1)+", identifier: ip, error_message: '"+message+"'"))
	expectMessage(t, gw.ExpectAdmitted(1, "/a"), message)
	if gw.Gateway == harness.StandIn { // it has only the JSON template
		return
	}
	const markup = `100% &lt;b&gt;&#34;no&#34;&lt;/b&gt; \ &amp; more`
	for accept, want := range map[string]string{"text/plain": message, "text/html": markup, "application/xml": markup} {
		r := gw.Get("/a", "Accept: "+accept).Expect(429, "Content-Type: "+accept+"; charset=utf-8")
		if !strings.Contains(r.Body, want) {
			t.Errorf("want %s in %v", want, r.Response)
		}
	}
}

func TestARefusalMayHaveAStatusThatIsNoError(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(1)+`, identifier: ip, error_code: 202, error_message: 'Try "later"'`))
	gw.Get("/a").Expect(200)
	expectMessage(t, gw.Get("/a").Expect(202, "RateLimit-Remaining: 0"), `Try "later"`)
}

func TestRetryAfterIsNoEarlierThanTheIETFHeaderSays(t *testing.T) {
	gw := gatewaytest.Load(t,
		openAPI("limit: [5], window_size: [3600], window_type: token_bucket, identifier: ip, header_styles: [ietf]"))
	r := gw.ExpectAdmitted(5, "/a").ExpectBetween("Retry-After", 600, 720)
	r.Expect(429, `RateLimit: "hour";r=0;t=`+r.Header.Get("Retry-After"))
}
