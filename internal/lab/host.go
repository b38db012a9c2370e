package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab/awsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// IMDSEndpoint is where a host that plays an EC2 instance has its mock.
const IMDSEndpoint = "http://127.0.0.1:1338"

// Host is one machine, with wgjoin and k3s in /usr/local/bin.
type Host struct {
	Name string
	// Env is the environment of the commands that it runs.
	Env []string

	t    T
	port port
	ns   namespaces
}

func newHost(t T, name string, p port) Host {
	return Host{
		Name: name,
		t:    t,
		port: p,
		Env: []string{
			"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "GORACE=halt_on_error=1 atexit_sleep_ms=0",
			"WGJOIN_VERBOSE=true", // A test that fails should show all.
		},
	}
}

// NewHost makes a machine behind the NAT. It has no init system, and empty /etc, /var, /run and /sys.
func (n *Network) NewHost(t T, name string) *Host { return n.newBareHost(t, name, false) }

// NewPublicHost makes such a machine at ServerAddress.
func (n *Network) NewPublicHost(t T, name string) *Host { return n.newBareHost(t, name, true) }

func (n *Network) newBareHost(t T, name string, public bool) *Host {
	h := newHost(t, name, n.newPort(public))
	var err error
	h.ns, err = newNamespaces(unix.CLONE_NEWNET|unix.CLONE_NEWUTS|unix.CLONE_NEWNS, func() error {
		var errs []error
		for _, dir := range []string{"/etc", "/var", "/run", "/sys", "/opt", "/usr/local/bin"} {
			if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); dir != "/opt" || !errors.Is(err, unix.ENOENT) {
				errs = append(errs, err)
			}
		}
		if err := errors.Join(errs...); err != nil { // Going on would write to the real machine.
			return err
		}
		return errors.Join(os.Symlink("/run", "/var/run"), unix.Sethostname([]byte(name)),
			os.Symlink(Program("wgjoin"), "/usr/local/bin/wgjoin"), os.Symlink(Program("k3s"), "/usr/local/bin/k3s"))
	}, "net", "uts", "mnt")
	require.NoError(t, err)
	t.Cleanup(h.ns.close)
	require.NoError(t, h.port.plug(h.ns, "eth0"))
	return &h
}

// Address returns the address of the host's eth0.
func (h *Host) Address() netip.Addr { return h.port.address }

// try runs work on a thread that is inside the host.
func (h *Host) try(work func() error) error { return h.ns.do(work) }

// Do is try for work that must succeed.
func (h *Host) Do(work func() error) {
	h.t.Helper()
	require.NoError(h.t, h.try(work))
}

// Write makes a file that only root can read, and its folders.
func (h *Host) Write(path, content string) {
	h.t.Helper()
	h.Do(func() error { return write(path, content, 0o600) })
}

func write(path, content string, mode fs.FileMode) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode))
}

// Read returns a file's content, or "" if there is no such file.
func (h *Host) Read(path string) string {
	h.t.Helper()
	var data []byte
	err := h.try(func() (err error) {
		data, err = os.ReadFile(path)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(h.t, err)
	}
	return string(data)
}

// CopyFrom gives the host what another has in these folders, as a copy of that one's disk would.
// It also gets a boot ID of its own, where bare hosts otherwise share this machine's.
func (h *Host) CopyFrom(original *Host, dirs ...string) {
	for path := range original.Files(dirs...) {
		h.Write(path, original.Read(path))
	}
	h.Write("/run/boot-id", rand.Text()+"\n")
	h.Do(func() error {
		return unix.Mount("/run/boot-id", "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, "")
	})
}

// Wire runs a cable from the host to another. Both ends get this name, and the addresses in order.
func (h *Host) Wire(other *Host, name, own, others string) {
	cable := netlink.NewVeth(netlink.LinkAttrs{Name: name, TxQLen: -1})
	cable.PeerName, cable.PeerNamespace = name, netlink.NsFd(other.ns[0].Fd())
	h.Do(func() error { return errors.Join(netlink.LinkAdd(cable), SetUp(name, netip.MustParsePrefix(own))) })
	other.Do(func() error { return SetUp(name, netip.MustParsePrefix(others)) })
}

// DeleteLink deletes one of the host's links.
func (h *Host) DeleteLink(name string) {
	h.t.Helper()
	h.Do(func() error { return netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}) })
}

// Set gives the host's stand-in k3s a quirk, until unset is called.
func (h *Host) Set(quirk standin.Quirk) (unset func()) {
	h.Write(string(quirk), "")
	return func() { h.Do(func() error { return os.Remove(string(quirk)) }) }
}

// FileState tells whether a file was written, replaced or opened up.
type FileState struct {
	Inode    uint64
	Modified int64
	Mode     fs.FileMode
}

// Files returns the state of every file and link under these folders.
func (h *Host) Files(dirs ...string) map[string]FileState {
	h.t.Helper()
	files := map[string]FileState{}
	for _, dir := range dirs {
		h.Do(func() error {
			return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				var stat unix.Stat_t
				if err == nil && !entry.IsDir() && unix.Lstat(path, &stat) == nil {
					files[path] = FileState{stat.Ino, stat.Mtim.Nano(), fs.FileMode(stat.Mode).Perm()}
				}
				return nil
			})
		})
	}
	return files
}

// Link returns a link's attributes, or nil if there is no such link.
func (h *Host) Link(name string) (attrs *netlink.LinkAttrs) {
	h.Do(func() error {
		if link, err := netlink.LinkByName(name); err == nil {
			attrs = link.Attrs()
		}
		return nil
	})
	return attrs
}

// Dial connects from the host to an address, not a name.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.try(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Reaches reports whether a TCP connection from the host to address is accepted within a second.
func (h *Host) Reaches(address string) bool {
	// A first packet that is lost is sent again after 1 s.
	ctx, cancel := context.WithTimeout(context.Background(), 1500*time.Millisecond)
	defer cancel()
	conn, err := h.Dial(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}

// Serve answers HTTP at an address of the host until the test ends.
func (h *Host) Serve(address string, handler http.Handler) {
	h.t.Helper()
	server := &http.Server{Handler: handler, ReadHeaderTimeout: waitTimeout}
	h.t.Cleanup(func() { _ = server.Close() })
	h.Do(func() error {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			go func() { _ = server.Serve(listener) }()
		}
		return err
	})
}

// PlayEC2 serves imds on the host's loopback, and points its commands there.
func (h *Host) PlayEC2(imds http.Handler) {
	h.Serve(IMDSEndpoint[len("http://"):], imds)
	h.Env = append(h.Env, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+IMDSEndpoint)
}

// PlayAWS serves a mock of AWS's APIs on the host's loopback, and points its commands there.
func (h *Host) PlayAWS() *awsmock.Mock {
	const address = "127.0.0.1:5001"
	mock := &awsmock.Mock{}
	h.Serve(address, mock)
	h.Env = append(h.Env, "AWS_ENDPOINT_URL=http://"+address)
	return mock
}
