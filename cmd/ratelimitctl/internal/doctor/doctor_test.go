package doctor_test

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/doctor"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

// expect checks that the results that are not OK read as want, a regular expression for
// "status check: remedy". An empty one means that all are OK.
func expect(t *testing.T, name string, results []doctor.Result, want string) {
	t.Helper()
	var problems []string
	for _, r := range results {
		if r.Status != doctor.OK {
			problems = append(problems, fmt.Sprintf("%s %s: %s", r.Status, r.Check, r.Fix))
		}
	}
	if len(results) == 0 || len(problems) != min(len(want), 1) ||
		!regexp.MustCompile(want).MatchString(strings.Join(problems, "")) {
		t.Errorf("%s: got %q, want %q", name, results, want)
	}
	if strings.Contains(fmt.Sprint(results), "s3cret") {
		t.Errorf("%s: a password is in %q", name, results)
	}
}

func TestRedis(t *testing.T) {
	cert, err := redistest.NewCertificate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	with := func(config ...string) string { return redistest.New(t, redistest.Options{Config: config}).Addr() }
	plain := redistest.New(t, redistest.Options{})
	locked := redistest.New(t, redistest.Options{Password: "s3cret"}).Addr()
	secure := redistest.New(t, redistest.Options{Cert: cert}).Addr()
	sentinel := []string{redistest.NewSentinel(t, plain.Port, redistest.Options{}).Addr()}
	cluster := redistest.Addrs(redistest.NewCluster(t, redistest.Options{}, false).Primaries)
	stopped := redistest.New(t, redistest.Options{})
	stopped.Kill()

	type options = redisconn.Options
	for name, tc := range map[string]struct {
		opts options
		want string
	}{
		"single":           {options{Addr: locked, Password: "s3cret"}, ""},
		"TLS":              {options{Addr: secure, TLS: true, SkipVerify: true}, ""},
		"Sentinel":         {options{SentinelAddrs: sentinel, SentinelMaster: redistest.SentinelMaster}, ""},
		"Cluster":          {options{ClusterAddrs: cluster}, ""},
		"proxy":            {options{Addr: plain.Addr(), Proxied: true}, ""},
		"stopped":          {options{Addr: stopped.Addr()}, "failed redis login: .*that Redis runs"},
		"no password":      {options{Addr: locked}, "failed redis login: .*redis.password"},
		"wrong password":   {options{Addr: locked, Password: "old-s3cret"}, "failed redis login: .*redis.password"},
		"TLS is missing":   {options{Addr: secure}, "failed redis login: .*redis.ssl"},
		"untrusted":        {options{Addr: secure, TLS: true}, "failed redis login: .*SSL_CERT_FILE"},
		"no such database": {options{Addr: plain.Addr(), Database: 99}, "failed redis login: .*redis.database"},
		"unknown primary": {
			options{SentinelAddrs: sentinel, SentinelMaster: "other"},
			"failed redis login: .*know the primary as other",
		},
		"no Cluster":           {options{ClusterAddrs: []string{plain.Addr()}}, "failed redis login: .*no Cluster"},
		"a Sentinel as a host": {options{Addr: sentinel[0]}, "failed redis topology: .*sentinel_nodes"},
		"a shard as a host":    {options{Addr: cluster[0]}, "failed redis topology: .*cluster_nodes"},
		"a replica": {
			options{Addr: with(fmt.Sprint("replicaof 127.0.0.1 ", plain.Port))},
			"failed redis topology: name the primary",
		},
		"full": {options{Addr: with("maxmemory 1")}, "failed redis write: raise maxmemory"},
		"evicting": {
			options{Addr: with("maxmemory 1gb", "maxmemory-policy volatile-lru")},
			"warning redis eviction: .*noeviction",
		},
	} {
		tc.opts.ReadTimeout = patience
		tc.opts.ConnectTimeout = patience
		expect(t, name, doctor.Redis(t.Context(), tc.opts, "rl", time.Hour), tc.want)
	}
}

func TestRedisMustKeepLongWindowsThroughARestart(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for _, tc := range []struct {
		setting string
		longest time.Duration
		want    string
	}{
		{setting: `save ""`, longest: time.Hour, want: ""},
		{setting: `save ""`, longest: month, want: "failed redis restart: set appendonly yes"},
		{setting: "save 3600 1", longest: month, want: "warning redis restart: set appendonly yes"},
		{setting: "appendonly yes", longest: month, want: ""},
	} {
		server := redistest.New(t, redistest.Options{Config: []string{tc.setting}})
		opts := redisconn.Options{Addr: server.Addr(), ReadTimeout: patience, ConnectTimeout: patience}
		expect(t, tc.setting, doctor.Redis(t.Context(), opts, "rl", tc.longest), tc.want)
	}
}

// patience keeps a busy test machine from being taken for a slow Redis.
const patience = 10 * redisconn.DefaultTimeout

func TestTheAdvisedACLIsEnough(t *testing.T) {
	server := redistest.New(t, redistest.Options{Config: []string{"user app on >s3cret +info"}})
	opts := redisconn.Options{Addr: server.Addr(), Username: "app", Password: "s3cret", ReadTimeout: patience}
	results := doctor.Redis(t.Context(), opts, "staging", time.Hour)
	expect(t, "before", results, "failed redis write: .*ACL SETUSER app ~staging")

	var command []any
	advice := regexp.MustCompile(`ACL SETUSER[^,]*`).FindString(results[len(results)-1].Fix)
	for word := range strings.FieldsSeq(advice) {
		command = append(command, word)
	}
	if err := server.Client().Do(t.Context(), command...).Err(); err != nil {
		t.Fatal(err)
	}
	expect(t, "after", doctor.Redis(t.Context(), opts, "staging", time.Hour), "")
}

func TestKong(t *testing.T) {
	node := func(version, enabled string) string {
		return `{"version":"` + version + `","plugins":{"available_on_server":{"rate-limiting-go":{}},` +
			`"enabled_in_cluster":[` + enabled + `]}}`
	}
	for name, tc := range map[string]struct {
		status     int
		body, want string
	}{
		"healthy":      {200, node("3.9.3", `"rate-limiting-go"`), ""},
		"unused":       {200, node("3.9.3", ""), "warning plugin: add an instance"},
		"untested":     {200, node("3.4.2.1", `"rate-limiting-go"`), "warning kong version"},
		"too old":      {200, node("2.8.1", `"rate-limiting-go"`), "failed kong version: upgrade"},
		"protected":    {401, "", "failed admin api: .*" + kongadmin.HeaderEnv},
		"broken":       {500, "", "failed admin api: .*error log"},
		"another site": {200, "<html>", "failed admin api: .*admin_listen"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		}))
		admin, err := kongadmin.New(strings.Replace(server.URL, "//", "//admin:s3cret@", 1), "Kong-Admin-Token: s3cret")
		if err != nil {
			t.Fatal(err)
		}
		_, results := doctor.Kong(t.Context(), admin)
		expect(t, name, results, tc.want)

		server.Close()
		_, results = doctor.Kong(t.Context(), admin)
		expect(t, "stopped", results, "failed admin api: start Kong")
	}
}

func TestSocket(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "s")
	expect(
		t,
		"absent",
		doctor.Socket(t.Context(), doctor.Server{Name: "rate-limiting-go", Socket: path}, doctor.Node{}),
		"failed socket: start rate-limiting-go",
	)
	expect(t, "a directory", doctor.Socket(t.Context(), doctor.Server{Socket: dir}, doctor.Node{}),
		"failed socket: pass the plugin server's")

	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "220 another program\r\n") // the check may have hung up
			conn.Close()
		}
	}()
	for mode, want := range map[os.FileMode]string{0o600: "-socket-mode", 0o666: "let them into that directory"} {
		if err := cmp.Or(os.Chmod(path, mode), os.Chmod(dir, 0o700)); err != nil {
			t.Fatal(err)
		}
		results := doctor.Socket(t.Context(), doctor.Server{Socket: path, WorkerUser: "daemon"}, doctor.Node{})
		expect(t, "another program", results[:1], "failed socket: .*no other program")
		expect(t, mode.String(), results[1:], "failed socket access: .*"+want)
	}
}
