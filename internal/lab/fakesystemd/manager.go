// Package fakesystemd plays systemd in tests that cannot have the real one. It answers the D-Bus calls that wgjoin
// makes, and runs services from their files in /etc/systemd/system. It shares no code with the product.
//
// It has no boot, no order between units, no watchdog and no cgroups. A call, a directive or a syntax that it does
// not know is reported as a fault, so that no test passes only because the stand-in ignored something.
package fakesystemd

import (
	"errors"
	"io"
	"net"
	"os"
)

// Config is what a Manager needs from its test.
type Config struct {
	// Env is the environment that every service starts from.
	Env []string
	// Journal takes the output of all services, from several goroutines.
	Journal io.Writer
	// BeforeExec is called on Run's thread before each start of a service's program.
	BeforeExec func(unit string, args []string)
	// Fault is called for each call, directive or syntax that the stand-in does not know.
	Fault func(error)
}

// Manager is one machine's systemd. Run's goroutine owns its state, and is the only one to touch the machine.
type Manager struct {
	config   Config
	events   chan func()
	ended    chan struct{}
	closing  bool
	services map[string]*service
	bus      *bus
	lastID   uint32
}

// New returns a Manager whose methods wait until Run is called.
func New(config Config) *Manager {
	m := &Manager{
		config:   config,
		events:   make(chan func()),
		ended:    make(chan struct{}),
		services: map[string]*service{},
	}
	m.bus = &bus{manager: m, wantsSignals: map[net.Conn]bool{}}
	return m
}

// Run serves until Close. Call it on a locked thread inside the namespaces of the machine that it is to run.
func (m *Manager) Run() error {
	defer close(m.ended)

	// Mkdir fails where a systemd runs already, so the stand-in cannot take the place of a real one.
	for _, dir := range []string{"/run/systemd", "/run/systemd/system", "/run/dbus"} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	listener, err := net.Listen("unix", "/run/dbus/system_bus_socket")
	if err != nil {
		return err
	}
	defer listener.Close()
	go m.bus.accept(listener)

	for !m.closing || m.anyRuns() {
		handle := <-m.events
		handle()
	}
	m.bus.disconnectAll()
	return nil
}

// Close kills every service, and waits for Run to return.
func (m *Manager) Close() {
	m.do(func() {
		m.closing = true
		for _, s := range m.services {
			s.stop(os.Kill)
		}
	})
	<-m.ended
}

// do runs work on Run's thread and waits for it. It reports false if Run has returned.
func (m *Manager) do(work func()) bool {
	done := make(chan struct{})
	event := func() {
		work()
		close(done)
	}
	select {
	case m.events <- event:
		<-done
		return true
	case <-m.ended:
		return false
	}
}

func (m *Manager) anyRuns() bool {
	for _, s := range m.services {
		if s.PID != 0 {
			return true
		}
	}
	return false
}

func (m *Manager) newID() uint32 {
	m.lastID++
	return m.lastID
}

// service reads a unit's files at its first mention, and then only at a reload. The real systemd may forget
// an unused unit and read it anew, but nobody can rely on that.
func (m *Manager) service(name string) *service {
	if m.services[name] == nil {
		m.services[name] = &service{manager: m, name: name, unit: m.load(name), State: State{Active: Inactive}}
	}
	return m.services[name]
}

func (m *Manager) load(name string) unit {
	files, readErr := readFiles(name)
	loaded, parseErr := parseUnit(name, files)
	if err := errors.Join(readErr, parseErr); err != nil {
		m.config.Fault(err)
	}
	return loaded
}

func (m *Manager) reload() {
	for name, s := range m.services {
		s.unit = m.load(name)
	}
}

// State returns a unit's state.
func (m *Manager) State(name string) State {
	var state State
	m.do(func() { state = m.service(name).snapshot() })
	return state
}

// Start is `systemctl start --no-block`.
func (m *Manager) Start(name string) error { return m.request(name, startJob) }

// Stop is `systemctl stop --no-block`.
func (m *Manager) Stop(name string) error { return m.request(name, stopJob) }

func (m *Manager) request(name string, kind jobKind) error {
	var err error
	running := m.do(func() { _, err = m.service(name).queue(kind) })
	if !running {
		return errors.New("the stand-in systemd does not run")
	}
	return err
}
