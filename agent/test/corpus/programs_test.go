//go:build corpus

package corpus

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"oakum.io/oakum/agent/test/nodetest"
)

// A program starts a server, and returns when it takes requests.
type program func(*server)

// python needs Debian's interpreter, which the packaged ujson is for.
func python(settings ...string) program {
	return func(s *server) {
		s.settings = append(s.settings, settings...)
		s.start("/usr/bin/python3", s.file("shop.py"), portOf(s.address))
		s.awaitListener()
	}
}

func node(s *server) {
	s.start("node", s.file("shop.js"), portOf(s.address))
	s.awaitListener()
}

func java(options ...string) program {
	return func(s *server) {
		s.start(slices.Concat(
			[]string{"java", "-Xmx128m", "-XX:MaxDirectMemorySize=32m",
				"-Dsun.net.httpserver.nodelay=true", "-Dsun.net.httpserver.idleInterval=3600"},
			options, []string{"-cp", s.installed, "Shop", portOf(s.address)})...)
		s.awaitListener()
	}
}

func golang(s *server) {
	s.start(s.file("shop-go"), portOf(s.address))
	s.awaitListener()
}

func libraries(s *server) { s.start(s.file("shop")) }

func redis(options ...string) program {
	return func(s *server) {
		s.start(append([]string{"redis-server", "--bind", "127.0.0.1", "--port", portOf(s.address), "--save", ""}, options...)...)
		s.awaitListener()
	}
}

const nginxFiles = 3000

func nginx(s *server) {
	files := filepath.Join(s.directory, "files")
	must(s.t, os.Mkdir(files, 0o755))
	for key := range nginxFiles {
		must(s.t, os.WriteFile(filepath.Join(files, fmt.Sprint(key)), []byte(strings.Repeat(fmt.Sprintln("product", key), 10+key%300)), 0o644))
	}
	output(s.t, s.command(strings.Fields(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=shop
		-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem`)...))
	certificate, err := os.ReadFile(filepath.Join(s.directory, "certificate.pem"))
	must(s.t, err)
	s.certificates, s.secureAddress = x509.NewCertPool(), nodetest.FreeAddress(s.t)
	s.certificates.AppendCertsFromPEM(certificate)

	template, err := os.ReadFile(s.file("nginx.conf"))
	must(s.t, err)
	config := strings.NewReplacer("SECURE_PORT", portOf(s.secureAddress), "PORT", portOf(s.address)).Replace(string(template))
	must(s.t, os.WriteFile(filepath.Join(s.directory, "nginx.conf"), []byte(config), 0o644))
	s.start("/usr/sbin/nginx", "-p", s.directory, "-c", "nginx.conf")
	s.awaitListener()
}

// postgres takes requests through one psql session, on a socket in the server's private directory.
func postgres(s *server) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		s.t.Fatal("PostgreSQL is not installed; run make corpus")
	}
	bin := found[len(found)-1] + "/"
	output(s.t, s.command(bin+"initdb", "--no-sync", "--auth=trust", "--username=shop", "data"))
	s.start(bin+"postgres", "-D", "data", "-k", s.directory, "--listen_addresses=", "--fsync=off",
		"--shared_buffers=16MB", "--work_mem=16MB", "--log_min_messages=fatal")
	nodetest.Eventually(s.t, func() error {
		return s.command(bin+"pg_isready", "-h", s.directory, "-U", "shop", "-d", "postgres").Run()
	})
	psql := []string{bin + "psql", "-X", "-h", s.directory, "-U", "shop", "-d", "postgres", "-v", "ON_ERROR_STOP=1"}
	output(s.t, s.command(append(psql, "-f", s.file("shop.sql"))...))
	s.feed(s.command(psql...))
}
