package spec

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

func TestANamespaceJoinsInstances(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, fmt.Sprintf(`
services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: a, paths: [/a], plugins: [{name: rate-limiting-go, config: {%[1]s, namespace: "pay:v2"}}]}
      - {name: b, paths: [/b], plugins: [{name: rate-limiting-go, config: {%[1]s, namespace: "pay:v2"}}]}
      - {name: c, paths: [/c], plugins: [{name: rate-limiting-go, config: {%[1]s, namespace: "pay"}}]}
`, hourly(3)+mode)).On(0)
		gw.Get("/a").Expect(200)
		gw.ExpectAdmitted(2, "/b")
		gw.ExpectAdmitted(3, "/c")
	})
}

// DB-less Kong gives whatever has no name a new random id on each node and at each load.
func TestCountsAreSharedAndKeptWithoutNames(t *testing.T) {
	for _, tc := range []struct {
		name, config string
		first, other []string // the path and headers of two requests that must count apart
	}{
		{"named routes", `
services:
  - name: api
    url: http://upstream:8080
    routes: [{name: a, paths: [/a], plugins: [LIMIT]}, {name: b, paths: [/b], plugins: [LIMIT]}]`,
			[]string{"/a"}, []string{"/b"}},
		{"routes that differ by path", `
services:
  - url: http://upstream:8080
    routes: [{paths: [/a, /RUN], plugins: [LIMIT]}, {paths: [/b, /RUN], plugins: [LIMIT]}]`,
			[]string{"/a"}, []string{"/b"}},
		{"routes that differ by host", `
services:
  - url: http://upstream:8080
    routes: [{hosts: [a.test], paths: [/, /RUN], plugins: [LIMIT]}, {hosts: [b.test], paths: [/, /RUN],
      plugins: [LIMIT]}]`,
			[]string{"/", "Host: a.test"}, []string{"/", "Host: b.test"}},
		{"routes that differ only by a header", `
services:
  - url: http://upstream:8080
    routes:
      - {paths: [/, /RUN], headers: {version: ["1"], tenant: [x]}, plugins: [LIMIT]}
      - {paths: [/, /RUN], headers: {version: ["2"], tenant: [x]}, plugins: [LIMIT]}`,
			[]string{"/", "Version: 1", "Tenant: x"}, []string{"/", "Version: 2", "Tenant: x"}},
		{"services that differ by URL", `
services:
  - {url: "http://upstream:8080/RUN/a", routes: [{paths: [/a]}], plugins: [LIMIT]}
  - {url: "http://upstream:8080/RUN/b", routes: [{paths: [/b]}], plugins: [LIMIT]}`,
			[]string{"/a"}, []string{"/b"}},
		{"routes as the identifier", `
services: [{url: "http://upstream:8080", routes: [{paths: [/a]}, {paths: [/b]}]}]
plugins: [{name: rate-limiting-go, config: {limit: [4], window_size: [3600], identifier: route}}]`,
			[]string{"/a"}, []string{"/b"}},
		{"services as the identifier", `
services: [{url: "http://upstream:8080/a", routes: [{paths: [/a]}]}, {url: "http://upstream:8080/b",
  routes: [{paths: [/b]}]}]
plugins: [{name: rate-limiting-go, config: {limit: [4], window_size: [3600], identifier: service}}]`,
			[]string{"/a"}, []string{"/b"}},
		{"consumers with only a custom_id", `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/]}], plugins: [{name: key-auth},
  LIMIT]}]
consumers: [{custom_id: org-1, keyauth_credentials: [{key: one}]}, {custom_id: org-2,
  keyauth_credentials: [{key: two}]}]`,
			[]string{"/", "apikey: one"}, []string{"/", "apikey: two"}},
		{"credentials as the identifier", `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/]}]}]
consumers: [{username: alice, keyauth_credentials: [{key: one}, {key: two}]}]
plugins: [{name: key-auth}, {name: rate-limiting-go, config: {limit: [4], window_size: [3600],
  identifier: credential}}]`,
			[]string{"/", "apikey: one"}, []string{"/", "apikey: two"}},
		{"limits on consumers with only a custom_id", `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/]}], plugins: [{name: key-auth}]}]
consumers:
  - {custom_id: RUN-1, keyauth_credentials: [{key: one}], plugins: [LIMIT]}
  - {custom_id: RUN-2, keyauth_credentials: [{key: two}], plugins: [LIMIT]}`,
			[]string{"/", "apikey: one"}, []string{"/", "apikey: two"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			// RUN keeps this run apart from earlier ones on Compose, which keeps its counts.
			config := strings.NewReplacer("LIMIT", "{name: rate-limiting-go, config: {"+hourly(4)+"}}", "RUN",
				rand.Text()).
				Replace(tc.config)
			gw := gatewaytest.Load(t, config)
			gw.Get(tc.first[0], tc.first[1:]...).Expect(200, "RateLimit-Remaining: 3")
			gw.Get(tc.first[0], tc.first[1:]...).Expect(200, "RateLimit-Remaining: 2") // on the other node
			gw.Load(config)
			gw.ExpectAdmitted(2, tc.first[0], tc.first[1:]...)
			gw.ExpectAdmitted(4, tc.other[0], tc.other[1:]...)
		})
	}
}

func TestChangingTheSyncModeKeepsTheCount(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(5)+", sync_rate: -1"))
	gw.Send(2, "/a")
	gw.Load(openAPI(hourly(5) + ", sync_rate: 0.5"))
	gw.ExpectAdmitted(3, "/a")
}
