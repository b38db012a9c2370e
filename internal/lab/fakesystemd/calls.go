package fakesystemd

import (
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

func jobPath(id uint32) dbus.ObjectPath {
	if id == 0 {
		return "/"
	}
	return dbus.ObjectPath(fmt.Sprintf("%s/job/%d", managerPath, id))
}

// answer returns the body of the reply to a call.
func (m *Manager) answer(client net.Conn, call *dbus.Message) ([]any, error) {
	header := func(field dbus.HeaderField) any { return call.Headers[field].Value() }
	method := fmt.Sprintf("%v.%v", header(dbus.FieldInterface), header(dbus.FieldMember))
	var name, mode string
	var names []string
	var runtime, force bool
	takes := func(args ...any) bool { return dbus.Store(call.Body, args...) == nil }

	switch method {
	case "org.freedesktop.DBus.Hello":
		return []any{fmt.Sprintf(":1.%d", m.newID())}, nil
	case "org.freedesktop.DBus.AddMatch":
		m.clients[client] = true
		return nil, nil
	case "org.freedesktop.DBus.Properties.GetAll":
		// A unit's path has _2d where a URL would have %2d.
		escaped, isUnit := strings.CutPrefix(fmt.Sprint(header(dbus.FieldPath)), managerPath+"/unit/")
		unitName, err := url.PathUnescape(strings.ReplaceAll(escaped, "_", "%"))
		if isUnit && err == nil && takes(&name) && name == "" { // No name asks for all interfaces.
			return []any{m.service(unitName).properties()}, nil
		}
	case managerInterface + ".Reload":
		m.reload()
		return nil, nil
	case managerInterface + ".StartUnit":
		if takes(&name, &mode) && mode == "replace" {
			id, err := m.service(name).queue(startJob)
			return []any{jobPath(id)}, err
		}
	case managerInterface + ".StopUnit":
		if takes(&name, &mode) && mode == "replace" {
			id, err := m.service(name).queue(stopJob)
			return []any{jobPath(id)}, err
		}
	case managerInterface + ".TryRestartUnit":
		if takes(&name, &mode) && mode == "replace" {
			id, err := m.service(name).tryRestart()
			return []any{jobPath(id)}, err
		}
	case managerInterface + ".EnableUnitFiles":
		if takes(&names, &runtime, &force) && !runtime {
			changes, err := m.enable(names)
			return []any{true, changes}, err
		}
	case managerInterface + ".DisableUnitFiles":
		if takes(&names, &runtime) && !runtime {
			changes, err := disable(names)
			return []any{changes}, err
		}
	}
	err := fmt.Errorf("the stand-in does not know the call %s%v", method, call.Body)
	m.config.Fault(err)
	return nil, err
}

// properties has the D-Bus types of the real ones, since a client that expects another type reads a zero.
func (s *service) properties() map[string]dbus.Variant {
	state, loadState, dropIns := s.snapshot(), "not-found", []string{}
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
		"Job": dbus.MakeVariant(struct {
			ID   uint32
			Path dbus.ObjectPath
		}{s.job.id, jobPath(s.job.id)}),
	}
}
