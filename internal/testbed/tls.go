package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// StartTLSProcess starts a server that speaks only TLS, with a certificate of its
// own making, and returns the configuration that trusts it.
func StartTLSProcess(tb testing.TB, args ...string) (*Process, *tls.Config) {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(tb, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Check(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(tb, err)

	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	file := filepath.Join(tb.TempDir(), "server.pem")
	Check(tb, os.WriteFile(file, both, 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(both)

	p := startProcess(tb, serving, func(port string) []string {
		return append([]string{
			"--port", "0", "--save", "", "--tls-port", port, "--tls-auth-clients", "no",
			"--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file,
		}, args...)
	})
	return p, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MinVersion: tls.VersionTLS12}
}
