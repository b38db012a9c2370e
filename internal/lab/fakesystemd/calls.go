package fakesystemd

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/godbus/dbus/v5"
)

const (
	managerPath      = "/org/freedesktop/systemd1"
	managerInterface = "org.freedesktop.systemd1.Manager"
)

// errUnknownCall stands for an unknown method, and for a known one with arguments that the stand-in cannot honour.
var errUnknownCall = errors.New("the stand-in does not know the call")

// answer returns the body of the reply to a call. An unknown call also fails the test.
func (b *bus) answer(client net.Conn, call *dbus.Message) ([]any, error) {
	method := fmt.Sprintf("%v.%v", call.Headers[dbus.FieldInterface].Value(), call.Headers[dbus.FieldMember].Value())
	body, err := b.dispatch(client, method, call)
	if errors.Is(err, errUnknownCall) {
		err = fmt.Errorf("%w %s%v", err, method, call.Body)
		b.manager.config.Fault(err)
	}
	return body, err
}

func (b *bus) dispatch(client net.Conn, method string, call *dbus.Message) ([]any, error) {
	m := b.manager
	switch method {
	case "org.freedesktop.DBus.Hello":
		return []any{fmt.Sprintf(":1.%d", m.newID())}, nil
	case "org.freedesktop.DBus.AddMatch":
		b.wantsSignals[client] = true
		return nil, nil
	case "org.freedesktop.DBus.Properties.GetAll":
		return m.answerGetAll(call)
	case managerInterface + ".Reload":
		m.reload()
		return nil, nil
	case managerInterface + ".StartUnit":
		return m.answerWithJob(call, (*service).queueStart)
	case managerInterface + ".StopUnit":
		return m.answerWithJob(call, (*service).queueStop)
	case managerInterface + ".TryRestartUnit":
		return m.answerWithJob(call, (*service).tryRestart)
	case managerInterface + ".EnableUnitFiles":
		return m.answerEnable(call)
	case managerInterface + ".DisableUnitFiles":
		return answerDisable(call)
	default:
		return nil, errUnknownCall
	}
}

// answerGetAll knows only the request for the properties of all of a unit's interfaces, which names no interface.
func (m *Manager) answerGetAll(call *dbus.Message) ([]any, error) {
	var interfaceName string
	if err := dbus.Store(call.Body, &interfaceName); err != nil || interfaceName != "" {
		return nil, errUnknownCall
	}

	path := fmt.Sprint(call.Headers[dbus.FieldPath].Value())
	escaped, isUnit := strings.CutPrefix(path, managerPath+"/unit/")
	if !isUnit {
		return nil, errUnknownCall
	}
	// A unit's path has _2d where a URL would have %2d.
	name, err := url.PathUnescape(strings.ReplaceAll(escaped, "_", "%"))
	if err != nil {
		return nil, errUnknownCall
	}
	return []any{m.service(name).properties()}, nil
}

// answerWithJob answers a call that queues a job for a unit. It knows only the mode "replace".
func (m *Manager) answerWithJob(call *dbus.Message, queue func(*service) (uint32, error)) ([]any, error) {
	var name, mode string
	if err := dbus.Store(call.Body, &name, &mode); err != nil || mode != "replace" {
		return nil, errUnknownCall
	}
	id, err := queue(m.service(name))
	if err != nil {
		return nil, err
	}
	return []any{jobPath(id)}, nil
}

func (m *Manager) answerEnable(call *dbus.Message) ([]any, error) {
	var names []string
	var runtime, force bool
	if err := dbus.Store(call.Body, &names, &runtime, &force); err != nil || runtime {
		return nil, errUnknownCall
	}
	changes, err := m.enable(names)
	if err != nil {
		return nil, err
	}
	const carriesInstallInfo = true
	return []any{carriesInstallInfo, changes}, nil
}

func answerDisable(call *dbus.Message) ([]any, error) {
	var names []string
	var runtime bool
	if err := dbus.Store(call.Body, &names, &runtime); err != nil || runtime {
		return nil, errUnknownCall
	}
	changes, err := disable(names)
	if err != nil {
		return nil, err
	}
	return []any{changes}, nil
}

// jobProperty is the value of a unit's property Job.
type jobProperty struct {
	ID   uint32
	Path dbus.ObjectPath
}

func jobPath(id uint32) dbus.ObjectPath {
	if id == 0 {
		return "/"
	}
	return dbus.ObjectPath(fmt.Sprintf("%s/job/%d", managerPath, id))
}

// properties gives each value the D-Bus type that systemd does, since a client that expects another type reads a zero.
func (s *service) properties() map[string]dbus.Variant {
	state := s.snapshot()
	loadState := "not-found"
	dropIns := []string{}
	if state.Loaded {
		loadState = "loaded"
		for _, dropIn := range s.unit.files[1:] {
			dropIns = append(dropIns, dropIn.path)
		}
	}
	return map[string]dbus.Variant{
		"ActiveState":      dbus.MakeVariant(string(state.Active)),
		"LoadState":        dbus.MakeVariant(loadState),
		"NeedDaemonReload": dbus.MakeVariant(state.NeedsReload),
		"DropInPaths":      dbus.MakeVariant(dropIns),
		"MainPID":          dbus.MakeVariant(uint32(state.PID)),
		"NRestarts":        dbus.MakeVariant(uint32(state.Restarts)),
		"Job":              dbus.MakeVariant(jobProperty{ID: s.job.id, Path: jobPath(s.job.id)}),
	}
}
