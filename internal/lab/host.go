package lab

import (
	"crypto/rand"
	"errors"
	"os"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Host is one machine, with wgjoin and k3s in /usr/local/bin. Its own methods run programs and mocks. It also has the
// methods of its files, of its network stack, and of its uplink to the router.
type Host struct {
	Name string
	// Env is the environment of the commands that the host runs.
	Env []string

	*system
	filesystem
	netStack
	uplink
}

// system is what all parts of a Host share: the host's namespaces, and the test that their failures go to.
type system struct {
	t T
	// ns is empty while the host is switched off.
	ns namespaces
}

// try runs work on a thread that is inside the host.
func (s *system) try(work func() error) error { return s.ns.do(work) }

// Do runs work on a thread that is inside the host, and fails the test if work fails.
func (s *system) Do(work func() error) {
	s.t.Helper()
	require.NoError(s.t, s.try(work))
}

func newHost(name string, sys *system, p port) Host {
	return Host{
		Name: name,
		Env: []string{
			"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
			"GORACE=halt_on_error=1 atexit_sleep_ms=0",
			"WGJOIN_VERBOSE=true", // A test that fails should show all.
		},
		system:     sys,
		filesystem: filesystem{system: sys},
		netStack:   netStack{system: sys},
		uplink:     uplink{system: sys, port: p},
	}
}

// forTest returns the same host, with its failures going to another test.
func (h *Host) forTest(t T) *Host {
	host := newHost(h.Name, &system{t: t, ns: h.ns}, h.port)
	host.Env = h.Env
	return &host
}

// NewHost makes a machine behind the NAT. It has no init system, and empty /etc, /var, /run and /sys.
func (n *Network) NewHost(t T, name string) *Host { return n.newBareHost(t, name, false) }

// NewPublicHost is NewHost for a machine at ServerAddress.
func (n *Network) NewPublicHost(t T, name string) *Host { return n.newBareHost(t, name, true) }

func (n *Network) newBareHost(t T, name string, public bool) *Host {
	p := n.newPort(public)
	ns, err := newNamespaces(unix.CLONE_NEWNET|unix.CLONE_NEWUTS|unix.CLONE_NEWNS, "net", "uts", "mnt")
	require.NoError(t, err)
	t.Cleanup(ns.close)

	h := newHost(name, &system{t: t, ns: ns}, p)
	h.Do(func() error { return setUpBareHost(name) })
	require.NoError(t, p.plug(ns, "eth0"))
	return &h
}

// setUpBareHost runs inside a new host's namespaces.
func setUpBareHost(name string) error {
	for _, dir := range []string{"/etc", "/var", "/run", "/sys", "/opt", "/usr/local/bin"} {
		err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755")
		if dir == "/opt" && errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil { // Going on would write to the real machine.
			return err
		}
	}

	if err := os.Symlink("/run", "/var/run"); err != nil {
		return err
	}
	for _, program := range []string{"wgjoin", "k3s"} {
		if err := os.Symlink(Program(program), "/usr/local/bin/"+program); err != nil {
			return err
		}
	}
	return unix.Sethostname([]byte(name))
}

// CopyFrom gives the host the files that original has in these folders, as a copy of original's disk would.
// The host also gets a boot ID of its own. Otherwise, bare hosts share the boot ID of the real machine.
func (h *Host) CopyFrom(original *Host, dirs ...string) {
	for path := range original.Files(dirs...) {
		h.Write(path, original.Read(path))
	}
	h.Write("/run/boot-id", rand.Text()+"\n")
	h.Do(func() error {
		return unix.Mount("/run/boot-id", "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, "")
	})
}
