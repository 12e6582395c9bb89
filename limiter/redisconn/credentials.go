package redisconn

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxCredentialsFile = 1 << 20

	// credentialsLifetime is how long a connection keeps the credentials that it was opened with.
	credentialsLifetime = time.Minute
)

// Credentials is a directory of files that are read for each new connection, so they can change
// while the program runs. Each file is optional:
//
//	username, password   the login, unless [Options] has a Password
//	tls.crt, tls.key     a client certificate and its key, in PEM
//	ca.crt               the certificates to trust in place of the system's, in PEM
//	hosts                see ListedHostsOnly
type Credentials struct {
	Dir string

	// ListedHostsOnly refuses to connect unless the file hosts has a line, host or host:port, for
	// each address in [Options]. Set it if whoever chooses the addresses may not see the files.
	ListedHostsOnly bool
}

// read returns a file's text without a byte order mark or final line ends, or nil if there is no
// such file.
func (c Credentials) read(name string) ([]byte, error) {
	if c.Dir == "" {
		return nil, nil
	}
	f, err := os.Open(filepath.Join(c.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	decoded := transform.NewReader(f, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxCredentialsFile+1))
	trimmed := bytes.TrimRight(text, "\r\n")
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxCredentialsFile:
		return nil, fmt.Errorf("%s is larger than 1 MiB", f.Name())
	case len(trimmed) == 0:
		return nil, fmt.Errorf("%s is empty", f.Name())
	}
	return trimmed, nil
}

// checkHosts returns an error unless the credentials may be sent to each of addrs. The servers that
// those announce, a Cluster's other nodes or a Sentinel's primary, are then trusted too.
func (c Credentials) checkHosts(addrs []string) error {
	if !c.ListedHostsOnly {
		return nil
	}
	text, err := c.read("hosts")
	if err != nil {
		return err
	}
	var listed []string
	for line := range strings.Lines(strings.ToLower(string(text))) {
		line, _, _ = strings.Cut(line, "#")
		listed = append(listed, strings.Fields(line)...)
	}
	for _, addr := range addrs {
		addr = strings.ToLower(addr)
		if host, _, _ := net.SplitHostPort(addr); !slices.Contains(listed, addr) && !slices.Contains(listed, host) {
			return fmt.Errorf("to send these credentials to %s, list that address in %s",
				addr, filepath.Join(c.Dir, "hosts"))
		}
	}
	return nil
}

// login returns the user name and password for a new connection.
func (o Options) login(context.Context) (username, password string, err error) {
	if o.Password != "" {
		return o.Username, o.Password, nil
	}
	user, userErr := o.Credentials.read("username")
	secret, secretErr := o.Credentials.read("password")
	if err := cmp.Or(userErr, secretErr); err != nil {
		return "", "", unusable(err)
	}
	return cmp.Or(o.Username, string(user)), string(secret), nil
}

// tlsConfig returns the TLS settings for a new connection.
func (o Options) tlsConfig() (*tls.Config, error) {
	cert, certErr := o.Credentials.read("tls.crt")
	key, keyErr := o.Credentials.read("tls.key")
	roots, rootsErr := o.Credentials.read("ca.crt")
	if err := cmp.Or(certErr, keyErr, rootsErr); err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: o.ServerName, InsecureSkipVerify: o.SkipVerify}
	if cert != nil || key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls.crt and tls.key in %s: %w", o.Credentials.Dir, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if roots != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", filepath.Join(o.Credentials.Dir, "ca.crt"))
		}
	}
	return config, nil
}
