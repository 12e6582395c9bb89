package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// A Certificate is self-signed for 127.0.0.1 and the name redis.test. A Go program trusts it when
// started with SSL_CERT_FILE set to File. It serves as a client certificate too.
type Certificate struct {
	File, KeyFile string
	Pool          *x509.CertPool

	pair tls.Certificate
}

// NewCertificate writes a certificate and its key into dir.
func NewCertificate(dir string) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "redis.test"},
		DNSNames:              []string{"redis.test"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	c := &Certificate{
		File:    filepath.Join(dir, "cert.pem"),
		KeyFile: filepath.Join(dir, "key.pem"),
		Pool:    x509.NewCertPool(),
	}
	c.Pool.AppendCertsFromPEM(certPEM)
	c.pair = tls.Certificate{Certificate: [][]byte{certDER}, PrivateKey: key}
	return c, errors.Join(certErr, keyErr, os.WriteFile(c.File, certPEM, 0o644), os.WriteFile(c.KeyFile, keyPEM, 0o600))
}
