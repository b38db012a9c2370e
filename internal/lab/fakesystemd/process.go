package fakesystemd

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// spawn starts the service's program. Later, ready and exited are called as the program gets ready and ends.
func (s *service) spawn() error {
	m := s.manager
	cmd, err := s.unit.command(m.config.Env)
	if err != nil {
		return err
	}

	// Each start has its own socket, so a message needs no credentials to identify its sender.
	path := fmt.Sprintf("/run/systemd/notify-%d", m.newID())
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		return err
	}
	if s.unit.notifies {
		cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+path)
	}
	cmd.Stdout = m.config.Journal
	cmd.Stderr = m.config.Journal
	cmd.WaitDelay = time.Second

	s.log("starting %s", strings.Join(cmd.Args, " "))
	m.config.BeforeExec(s.name, cmd.Args)
	if err := cmd.Start(); err != nil {
		_ = socket.Close()
		return err
	}
	s.process = cmd.Process
	s.PID = cmd.Process.Pid
	go s.readNotifications(socket, cmd.Process)
	go s.awaitExit(cmd, socket)
	return nil
}

// readNotifications reads on after READY=1, since a sender blocks once the socket is full.
func (s *service) readNotifications(socket net.PacketConn, process *os.Process) {
	message := make([]byte, 4096)
	for {
		size, _, err := socket.ReadFrom(message)
		if err != nil {
			return
		}
		lines := strings.Split(string(message[:size]), "\n")
		if !slices.Contains(lines, "READY=1") {
			continue
		}
		s.manager.do(func() {
			if s.process == process { // The service may have been restarted since.
				s.ready()
			}
		})
	}
}

func (s *service) awaitExit(cmd *exec.Cmd, notifySocket net.PacketConn) {
	err := cmd.Wait()
	_ = notifySocket.Close()
	if cmd.ProcessState != nil && endedCleanly(cmd.ProcessState) {
		err = nil
	}
	s.manager.do(func() { s.exited(err) })
}

// endedCleanly follows systemd, to which an end by one of four signals is no failure.
func endedCleanly(state *os.ProcessState) bool {
	switch state.Sys().(syscall.WaitStatus).Signal() {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE:
		return true
	default:
		return state.Success()
	}
}
