package spec

import (
	"fmt"
	"testing"
)

// customers are the consumers of keyedAPI. Each has its name as an API key.
const customers = `
consumers:
  - {username: alice, custom_id: org-1, keyauth_credentials: [{key: alice}, {key: alice-2}]}
  - {username: bob, custom_id: org-2, keyauth_credentials: [{key: bob}]}
  - {username: pam, tags: ["group:premium"], keyauth_credentials: [{key: pam}]}
  - {username: pat, tags: ["group:silver", "group:premium"], keyauth_credentials: [{key: pat}]}
  - {username: sam, tags: ["group:silver", premium], keyauth_credentials: [{key: sam}]}
`

// openAPI is a gateway with the routes /a and /b on one service and /c on another, and a global
// rate limiter with these fields.
func openAPI(fields string) string {
	return fmt.Sprintf(`
services:
  - name: first
    url: http://upstream:8080
    routes: [{name: a, paths: [/a]}, {name: b, paths: [/b]}]
  - name: second
    url: http://upstream:8080
    routes: [{name: c, paths: [/c]}]
plugins:
  - {name: rate-limiting-go, config: {%s}}
`, fields)
}

// keyedAPI is openAPI behind key-auth.
func keyedAPI(fields string) string { return openAPI(fields) + "  - {name: key-auth}\n" + customers }

// hourly is the fields of one limit. No spec crosses into another hour, so its counts are exact.
func hourly(limit int) string { return fmt.Sprintf("limit: [%d], window_size: [3600]", limit) }

// fromIP is the header by which a trusted proxy names its client.
func fromIP(ip string) string { return "X-Forwarded-For: " + ip }

// inEachMode runs a spec once for each way of counting, which it gets as fields to add.
func inEachMode(t *testing.T, spec func(t *testing.T, mode string)) {
	t.Run("local", func(t *testing.T) { spec(t, ", strategy: local") })
	inRedisModes(t, spec)
}

func inRedisModes(t *testing.T, spec func(t *testing.T, mode string)) {
	t.Run("synchronous", func(t *testing.T) { spec(t, ", strategy: redis, sync_rate: -1") })
	t.Run("batched", func(t *testing.T) { spec(t, ", strategy: redis, sync_rate: 0.5") })
}
