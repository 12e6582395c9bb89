package cli_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/cli"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/test/redistest"
)

func TestRedisIsReachedWithTheServersFiles(t *testing.T) {
	cert, err := redistest.NewCertificate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	server := redistest.New(t,
		redistest.Options{Password: "s3cret", Cert: cert, Config: []string{"tls-auth-clients yes"}})
	root := t.TempDir()
	for _, name := range []string{"default", "billing"} {
		dir := filepath.Join(root, name)
		if err := cmp.Or(
			os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "password"), []byte("s3cret\n"), 0o600),
			os.WriteFile(filepath.Join(dir, "hosts"), []byte("127.0.0.1\n"), 0o600),
			os.Symlink(cert.File, filepath.Join(dir, "ca.crt")),
			os.Symlink(cert.File, filepath.Join(dir, "tls.crt")),
			os.Symlink(cert.KeyFile, filepath.Join(dir, "tls.key")),
		); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv(fields.RedisCredentialsEnv, root)
	t.Setenv(fields.RedisURLEnv, "rediss://"+server.Addr())
	file := fmt.Sprintf("plugins: [{name: rate-limiting-go, config: {limit: [5], window_size: [60], "+
		"redis: {host: 127.0.0.1, port: %d, ssl: true, ssl_verify: true, timeout: 20000, credentials: billing}}}]",
		server.Port)

	for line, want := range map[string]int{
		"doctor --only redis":          0,
		"doctor --only redis --file -": 0,
		"top --file -":                 0,
		"doctor --only redis --redis rediss://" + server.Addr() + "/1": 1, // the files are not sent to another URL
	} {
		var out strings.Builder
		if exit := cli.Run(t.Context(), strings.Fields(line), strings.NewReader(file), &out, &out); exit != want {
			t.Errorf("%s: exit %d\n%s", line, exit, &out)
		}
	}
}
