package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// must ends the stand-in on a fault that only a broken lab can cause.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func writeFile(path string, data []byte) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, data, 0o600))
	return path
}

// replaceFile is writeFile for what the next start reads, however this one ends.
func replaceFile(path string, data []byte) { check(os.Rename(writeFile(path+".new", data), path)) }

// pair is a certificate and its key, as PEM.
type pair struct{ crt, key []byte }

func (p pair) tls() *tls.Certificate { return new(must(tls.X509KeyPair(p.crt, p.key))) }

func (p pair) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(p.crt)
	return pool
}

func (p pair) save(base string) (crtFile, keyFile string) {
	return writeFile(base+".crt", p.crt), writeFile(base+".key", p.key)
}

// loadCA makes the CA at its first use.
func loadCA(base string) pair {
	if key, err := os.ReadFile(base + ".key"); err == nil {
		return pair{must(os.ReadFile(base + ".crt")), key}
	}
	ca := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "k3s-" + filepath.Base(base)},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	ca.save(base)
	return ca
}

// keep does what a server does with its own certificates at each start: it replaces those that are another CA's,
// or have under 90 days left. Later releases of k3s take 120.
func (p pair) keep(base, name, group string) {
	if old, err := tls.LoadX509KeyPair(base+".crt", base+".key"); err != nil ||
		old.Leaf.CheckSignatureFrom(p.tls().Leaf) != nil || time.Until(old.Leaf.NotAfter) < 90*day {
		p.issue(name, group).save(base)
	}
}

// issue makes a client certificate, or with hosts a serving one.
func (p pair) issue(name, group string, hosts ...string) pair {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if group != "" {
		template.Subject.Organization = []string{group}
	}
	for _, host := range hosts {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, p.tls())
}

func sign(template *x509.Certificate, ca *tls.Certificate) pair {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(365*day)
	if template.IsCA {
		template.NotAfter = time.Now().AddDate(10, 0, 0)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey))
	return pair{
		crt: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		key: pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

func kubeconfig(server string, ca []byte, user pair) []byte {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: default
contexts:
- name: default
  context: {cluster: default, user: default}
clusters:
- name: default
  cluster:
    server: %s
    certificate-authority-data: %s
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s
`, server, encode(ca), encode(user.crt), encode(user.key))
}
