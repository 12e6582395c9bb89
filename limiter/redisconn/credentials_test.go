package redisconn_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

// credentials returns a directory with a file for each pair of a name and a text.
func credentials(t *testing.T, namesAndTexts ...string) redisconn.Credentials {
	c := redisconn.Credentials{Dir: t.TempDir()}
	for i := 0; i < len(namesAndTexts); i += 2 {
		write(t, c, namesAndTexts[i], namesAndTexts[i+1])
	}
	return c
}

func write(t *testing.T, c redisconn.Credentials, name, text string) {
	must(t, os.WriteFile(filepath.Join(c.Dir, name), []byte(text), 0o600))
}

// asWindowsSavesIt returns a file's text with a byte order mark and CRLF.
func asWindowsSavesIt(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")
}

func TestAPasswordFileWorksAsEditorsSaveIt(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{Password: " p#"})
	const utf16 = "\xff\xfe \x00p\x00#\x00\r\x00\n\x00"
	for _, text := range []string{" p#", " p#\n", " p#\r\n\r\n", "\ufeff p#\r\n", utf16} {
		connect(
			t,
			redisconn.Options{Addr: server.Addr(), Credentials: credentials(t, "password", text)},
			patient,
		).expectOK("{k}")
	}
	for text, want := range map[string]string{
		"\r\n":                       "password is empty",
		strings.Repeat("x", 1<<20+1): "larger than 1 MiB",
	} {
		c := connect(t, redisconn.Options{Addr: server.Addr(), Credentials: credentials(t, "password", text)}, patient)
		if err := c.expectFailure("{k}", redisconn.CauseConfig).Err; !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestANewConnectionLogsInWithTheFilesAsTheyAreThen(t *testing.T) {
	t.Parallel()
	server := redistest.New(
		t,
		redistest.Options{
			Password: "admin",
			Config:   []string{"user first on >one ~* +@all", "user second on >two ~* +@all"},
		},
	)
	files := credentials(t, "username", "first", "password", "one")
	c := connect(t, redisconn.Options{Addr: server.Addr(), Credentials: files}, patient)
	c.expectOK("{k}")

	write(t, files, "username", "second")
	write(t, files, "password", "two")
	must(t, server.Client().Do(t.Context(), "ACL", "DELUSER", "first").Err()) // this closes its connections
	c.expectOK("{k}")
	c.expectChanges()

	connect(
		t,
		redisconn.Options{
			Addr:        server.Addr(),
			Password:    "admin",
			Credentials: credentials(t, "username", "x", "password", "y"),
		},
		patient,
	).expectOK("{k}")
}

func TestCredentialsGoOnlyToListedHosts(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{Password: "secret"})
	other := redistest.NewProxy(t, server)
	files := credentials(t, "password", "secret")
	files.ListedHostsOnly = true

	c := connect(t, redisconn.Options{Addr: server.Addr(), Credentials: files}, patient)
	c.expectFailure("{k}", redisconn.CauseConfig)
	write(t, files, "hosts", "\ufeff# not "+other.Addr()+"\r\n"+server.Addr()+" # production\r\n")
	c.awaitOK("{k}")

	both := []string{server.Addr(), other.Addr()}
	for _, opts := range []redisconn.Options{
		{Addr: other.Addr()},
		{ClusterAddrs: both},
		{SentinelAddrs: both, SentinelMaster: "m"},
	} {
		opts.Credentials = files
		connect(t, opts, patient).expectFailure("{k}", redisconn.CauseConfig)
	}
	if n := other.Accepted(); n > 0 {
		t.Errorf("the unlisted address got %d connections", n)
	}
	write(t, files, "hosts", "127.0.0.1")
	connect(t, redisconn.Options{Addr: other.Addr(), Credentials: files}, patient).expectOK("{k}")
}

func TestAClientCertificateIsReadForEachConnection(t *testing.T) {
	t.Parallel()
	cert, err := redistest.NewCertificate(t.TempDir())
	must(t, err)
	server := redistest.New(t, redistest.Options{Cert: cert, Config: []string{"tls-auth-clients yes"}})
	files := credentials(t, "ca.crt", asWindowsSavesIt(t, cert.File))
	c := connect(t, redisconn.Options{Addr: server.Addr(), TLS: true, Credentials: files}, patient)
	if c.call("{k}").Err == nil {
		t.Fatal("Redis accepted a client without a certificate")
	}

	write(t, files, "tls.crt", asWindowsSavesIt(t, cert.File))
	connect(t, c.Options(), patient).expectFailure("{k}", redisconn.CauseConfig)
	write(t, files, "tls.key", asWindowsSavesIt(t, cert.KeyFile))
	c.awaitOK("{k}")
}
