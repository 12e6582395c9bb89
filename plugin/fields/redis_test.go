package fields_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

var redisOnly = schema.Plugin{Name: "test", Fields: []schema.Field{fields.StrategyField("redis"), fields.RedisField}}

// resolveRedis resolves the fields of a redis record, with a default URL beside it.
func resolveRedis(t *testing.T, record string) *redisconn.Options {
	t.Helper()
	v, err := redisOnly.Decode([]byte(`{"redis": {` + record + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	opts, err := fields.ResolveRedis(v, "redis://shared.test", false)
	if err != nil {
		t.Fatal(err)
	}
	return opts
}

func TestAnUnusableVaultValueMakesRedisUnusable(t *testing.T) {
	const sentinel = `"sentinel_master": "m", "sentinel_addresses": ["s.test:1"], `
	for field, others := range map[string]string{
		"host": "", "username": "", "password": "", "server_name": `"ssl": true, `, "sentinel_username": sentinel,
		"sentinel_password": sentinel,
	} {
		for _, value := range []string{"", "{vault://env/x}", strings.Repeat("s3cret", fields.MaxSecret)} {
			opts := resolveRedis(t, fmt.Sprintf(`%s%q: %q, "$refs": {%[2]q: "{vault://env/x}"}`, others, field, value))
			if !strings.HasPrefix(opts.Unusable, "redis."+field+" is a vault reference") ||
				strings.Contains(opts.Unusable+opts.String(), "s3cret") {
				t.Errorf("%s of %d bytes: %s is unusable because %q", field, len(value), opts, opts.Unusable)
			}
		}
	}
}

func TestAVaultValueThatIsNotInUseDoesNotMatter(t *testing.T) {
	opts := resolveRedis(t, `"cluster_addresses": ["c.test:1"], "host": "", "server_name": "", "sentinel_password": "",
		"$refs": {"host": "{vault://env/x}", "server_name": "{vault://env/x}", "sentinel_password": "{vault://env/x}"}`)
	if opts.Unusable != "" {
		t.Error(opts.Unusable)
	}
}

func TestZeroRedirectionsMeansNone(t *testing.T) {
	opts := resolveRedis(t, `"cluster_addresses": ["c.test:1"], "cluster_max_redirections": 0`)
	if opts.MaxRedirects >= 0 {
		t.Errorf("MaxRedirects is %d", opts.MaxRedirects)
	}
}

func TestWhichCredentialsAConfigGets(t *testing.T) {
	t.Setenv(fields.RedisCredentialsEnv, "")
	opts := resolveRedis(t, `"credentials": "payments"`)
	if !strings.Contains(opts.Unusable, fields.RedisCredentialsEnv) {
		t.Errorf("without a directory, Unusable is %q", opts.Unusable)
	}
	t.Setenv(fields.RedisCredentialsEnv, "/secrets")
	for record, want := range map[string]redisconn.Credentials{
		``:                 {Dir: "/secrets/default"},
		`"host": "a.test"`: {},
		`"host": "a.test", "credentials": "default"`: {Dir: "/secrets/default", ListedHostsOnly: true},
		`"credentials": "payments"`:                  {Dir: "/secrets/payments", ListedHostsOnly: true},
	} {
		if got := resolveRedis(t, record).Credentials; got != want {
			t.Errorf("%s: got %+v, want %+v", record, got, want)
		}
	}
}

func TestCredentialsAreANameAndNeverAPath(t *testing.T) {
	for _, name := range []string{"..", ".", "../other", "/secrets", "a/b", `a\b`, "a\n/b"} {
		if _, err := redisOnly.Decode(fmt.Appendf(nil, `{"redis": {"credentials": %q}}`, name)); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestNoTimeoutOutlastsKongsPatience(t *testing.T) {
	if wait := resolveRedis(t, `"timeout": 600000`).MaxWait(); wait != 20*time.Second {
		t.Errorf("a request may wait %v", wait)
	}
}
