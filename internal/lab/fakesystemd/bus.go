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

// serialOffset is where a D-Bus message has its serial number.
const serialOffset = 8

// headers are the header fields of a D-Bus message.
type headers = map[dbus.HeaderField]dbus.Variant

// bus is the server's side of D-Bus. godbus has only the client's side.
type bus struct {
	manager *Manager
	// wantsSignals has an entry for each open connection. Only the goroutine of Manager.Run may use the map.
	wantsSignals map[net.Conn]bool
}

func (b *bus) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go b.serve(client)
	}
}

// serve answers one client's calls until the client leaves or the Manager ends.
func (b *bus) serve(client net.Conn) {
	defer client.Close()

	running := b.manager.do(func() { b.wantsSignals[client] = false })
	if !running {
		return
	}
	defer b.manager.do(func() { delete(b.wantsSignals, client) })

	in := bufio.NewReader(client)
	if err := authenticate(in, client); err != nil {
		return
	}
	for running {
		call, err := dbus.DecodeMessage(in)
		if err != nil {
			return
		}
		running = b.manager.do(func() { b.reply(client, call) })
	}
}

// authenticate lets in whoever can open the socket.
func authenticate(in *bufio.Reader, out io.Writer) error {
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return err
		}

		var answer string
		line = strings.Trim(line, "\x00\r\n")
		switch {
		case line == "BEGIN":
			return nil
		case strings.HasPrefix(line, "AUTH EXTERNAL"):
			answer = "OK " + strings.Repeat("0", 32)
		case strings.HasPrefix(line, "AUTH"):
			answer = "REJECTED EXTERNAL"
		default:
			answer = "ERROR" // This also declines to pass file descriptors.
		}
		if _, err := fmt.Fprintf(out, "%s\r\n", answer); err != nil {
			return err
		}
	}
}

func (b *bus) reply(client net.Conn, call *dbus.Message) {
	head := headers{dbus.FieldReplySerial: dbus.MakeVariant(call.Serial())}
	body, err := b.answer(client, call)
	if err != nil {
		head[dbus.FieldErrorName] = dbus.MakeVariant("org.freedesktop.DBus.Error.Failed")
		b.send(client, dbus.TypeError, head, err.Error())
		return
	}
	b.send(client, dbus.TypeMethodReply, head, body...)
}

// signalJobRemoved tells the clients that have asked for signals that a job has ended.
func (b *bus) signalJobRemoved(id uint32, unitName, result string) {
	for client, wanted := range b.wantsSignals {
		if !wanted {
			continue
		}
		head := headers{
			dbus.FieldPath:      dbus.MakeVariant(dbus.ObjectPath(managerPath)),
			dbus.FieldInterface: dbus.MakeVariant(managerInterface),
			dbus.FieldMember:    dbus.MakeVariant("JobRemoved"),
		}
		b.send(client, dbus.TypeSignal, head, id, jobPath(id), unitName, result)
	}
}

func (b *bus) send(client net.Conn, kind dbus.Type, head headers, body ...any) {
	if len(body) > 0 {
		head[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(body...))
	}
	var wire bytes.Buffer
	message := dbus.Message{Type: kind, Headers: head, Body: body}
	if err := message.EncodeTo(&wire, binary.LittleEndian); err != nil {
		b.manager.config.Fault(err)
		return
	}

	// A message needs a serial number, and godbus has no way to set one.
	binary.LittleEndian.PutUint32(wire.Bytes()[serialOffset:], b.manager.newID())
	_, _ = wire.WriteTo(client) // The client may have left.
}

func (b *bus) disconnectAll() {
	for client := range b.wantsSignals {
		_ = client.Close()
	}
}
