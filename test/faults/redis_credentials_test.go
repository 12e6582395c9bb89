package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func writeCredential(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestARotatedPasswordNeedsNoRestartAndLosesNoCount(t *testing.T) {
	t.Parallel()
	redis := redistest.New(t, redistest.Options{Password: "admin", Config: []string{"user app on >old ~* +@all"}})
	dir := t.TempDir()
	writeCredential(t, dir, "default/password", "\ufeffold\r\n")
	gw := gatewaytest.Start(t, harness.Options{
		Workers:    1,
		Config:     api("a", daily(10)+patientRedis),
		TrustedIPs: "127.0.0.1",
		ServerEnv: []string{
			fields.RedisURLEnv + "=redis://app@" + redis.Addr(),
			fields.RedisCredentialsEnv + "=" + dir,
		},
	})
	c := newClient()
	gw.Send(3, "/a", c.header())

	gw.Must(redis.Client().Do(t.Context(), "ACL", "SETUSER", "app", "resetpass", ">new").Err())
	gw.Must(redis.Client().Do(t.Context(), "CLIENT", "KILL", "USER", "app").Err())
	gw.Send(3, "/a", c.header())
	awaitLog(gw, "cause=auth")

	writeCredential(t, dir, "default/password", "new\n")
	deployment{Addr: redis.Addr(), Password: "admin"}.expectCounts(t, gw, "a", map[client]int{c: 6})
	gw.ExpectAdmitted(4, "/a", c.header())
}

func TestAConfigsClientCertificateGoesOnlyToItsListedHost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, err := redistest.NewCertificate(t.TempDir())
	must(t, err)
	redis := redistest.New(t,
		redistest.Options{Cert: cert, Password: "secret", Config: []string{"tls-auth-clients yes"}})
	for name, path := range map[string]string{"tls.crt": cert.File, "tls.key": cert.KeyFile, "ca.crt": cert.File} {
		text, err := os.ReadFile(path)
		must(t, err)
		writeCredential(t, dir, "payments/"+name, string(text))
	}
	writeCredential(t, dir, "payments/password", "secret")
	writeCredential(t, dir, "payments/hosts", redis.Addr())

	other := redistest.NewProxy(t, redis)
	at := func(port int) string {
		return fmt.Sprintf(
			", fault_tolerant: false, redis: {host: 127.0.0.1, port: %d, ssl: true, credentials: payments, "+
				"timeout: 20000}",
			port,
		)
	}
	gw := gatewaytest.Start(t, harness.Options{
		Workers: 1, Config: api("listed", daily(3)+at(redis.Port), "unlisted", daily(3)+at(other.Port)),
		ServerEnv: []string{fields.RedisCredentialsEnv + "=" + dir},
	})
	gw.ExpectAdmitted(3, "/listed")
	gw.Get("/unlisted").Expect(503)
	awaitLog(gw, "payments/hosts")
	if other.Accepted() > 0 {
		t.Error("the server connected to the unlisted address")
	}
}

func TestAnUnusableVaultValueIsAnOutageAndCountsNowhere(t *testing.T) {
	gatewaytest.NeedKong(t)
	t.Parallel()
	cases := map[string]string{
		"unset":     `host: "{vault://env/not-set}"`,
		"malformed": `host: "{vault://env/a-url}"`,
		"empty":     `password: "{vault://env/empty}"`,
		"long":      `username: "{vault://env/long}"`,
		"sni":       `ssl: true, server_name: "{vault://env/a-url}"`,
	}
	var routes []string
	for name, field := range cases {
		record := ", redis: {" + field + "}"
		routes = append(routes, name, daily(2)+record, "strict-"+name, daily(2)+", fault_tolerant: false"+record)
	}
	gw := gatewaytest.Start(t, harness.Options{
		Workers: 1,
		Redis:   true,
		Config:  api(routes...),
		KongEnv: []string{
			"A_URL=redis://s3cret@127.0.0.1:1",
			"EMPTY=",
			"LONG=" + strings.Repeat("s3cret", fields.MaxSecret/6+1),
		},
	})
	for name, field := range cases {
		gw.ExpectAdmitted(2, "/"+name)
		gw.Get("/strict-" + name).Expect(503)
		field, _, _ = strings.Cut(strings.TrimPrefix(field, "ssl: true, "), ":")
		awaitLog(gw, "redis."+field+" is a vault reference")
	}
	if !degraded(gw) || gw.Metric("rate_limiting_redis_errors_total", "cause=config") == 0 {
		t.Error("the metrics show no outage")
	}
	keys := len(gw.Redis.Client().Keys(t.Context(), "rl:v1:*").Val())
	if keys > 0 || strings.Contains(gw.KongLog()+gw.ServerLog(), "s3cret") {
		t.Errorf("the default Redis has %d counters, or a log quotes a secret", keys)
	}
}
