package fakesystemd

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/godbus/dbus/v5"
)

// headers are those of a D-Bus message.
type headers = map[dbus.HeaderField]dbus.Variant

func (m *Manager) accept(bus net.Listener) {
	for {
		client, err := bus.Accept()
		if err != nil {
			return
		}
		go m.serve(client)
	}
}

// serve plays both the bus and systemd behind it, since godbus has only the client's side.
func (m *Manager) serve(client net.Conn) {
	defer client.Close()
	defer m.do(func() { delete(m.clients, client) })
	in := bufio.NewReader(client)
	if !m.do(func() { m.clients[client] = false }) || authenticate(in, client) != nil {
		return
	}
	for {
		call, err := dbus.DecodeMessage(in)
		if err != nil || !m.do(func() { m.reply(client, call) }) {
			return
		}
	}
}

// authenticate lets in whoever can open the socket.
func authenticate(in *bufio.Reader, out io.Writer) error {
	for {
		line, err := in.ReadString('\n')
		line = strings.Trim(line, "\x00\r\n")
		if err != nil || line == "BEGIN" {
			return err
		}
		answer := "ERROR" // This also declines to pass file descriptors.
		if strings.HasPrefix(line, "AUTH EXTERNAL") {
			answer = "OK " + strings.Repeat("0", 32)
		} else if strings.HasPrefix(line, "AUTH") {
			answer = "REJECTED EXTERNAL"
		}
		if _, err := fmt.Fprintf(out, "%s\r\n", answer); err != nil {
			return err
		}
	}
}

func (m *Manager) reply(client net.Conn, call *dbus.Message) {
	kind, head := dbus.TypeMethodReply, headers{dbus.FieldReplySerial: dbus.MakeVariant(call.Serial())}
	body, err := m.answer(client, call)
	if err != nil {
		kind, body = dbus.TypeError, []any{err.Error()}
		head[dbus.FieldErrorName] = dbus.MakeVariant("org.freedesktop.DBus.Error.Failed")
	}
	m.send(client, kind, head, body...)
}

// announce tells those who asked for signals that a job has ended.
func (m *Manager) announce(id uint32, name, result string) {
	for client, listens := range m.clients {
		if listens {
			m.send(client, dbus.TypeSignal, headers{
				dbus.FieldPath:      dbus.MakeVariant(dbus.ObjectPath(managerPath)),
				dbus.FieldInterface: dbus.MakeVariant(managerInterface),
				dbus.FieldMember:    dbus.MakeVariant("JobRemoved"),
			}, id, jobPath(id), name, result)
		}
	}
}

func (m *Manager) send(client net.Conn, kind dbus.Type, head headers, body ...any) {
	if len(body) > 0 {
		head[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(body...))
	}
	var wire bytes.Buffer
	message := dbus.Message{Type: kind, Headers: head, Body: body}
	if err := message.EncodeTo(&wire, binary.LittleEndian); err != nil {
		m.config.Fault(err)
		return
	}
	// A message needs a serial number, at this offset, and godbus has no way to set one.
	binary.LittleEndian.PutUint32(wire.Bytes()[8:], m.newID())
	_, _ = wire.WriteTo(client) // The client may have left.
}
