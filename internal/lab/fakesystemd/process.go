package fakesystemd

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// spawn runs the service's program, and tells the service when that is ready and when it has ended.
func (s *service) spawn() error {
	m := s.manager
	cmd, err := s.unit.command(m.config.Env)
	if err != nil {
		return err
	}
	// Each start has its own socket, so a message needs no credentials to say whose it is.
	path := fmt.Sprintf("/run/systemd/notify-%d", m.newID())
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		return err
	}
	if s.unit.notifies {
		cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+path)
	}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = m.config.Journal, m.config.Journal, time.Second
	s.log("starting %s", strings.Join(cmd.Args, " "))
	m.config.BeforeExec(s.name, cmd.Args)
	if err := cmd.Start(); err != nil {
		_ = socket.Close()
		return err
	}
	s.process, s.PID = cmd.Process, cmd.Process.Pid
	go s.listen(socket, cmd.Process)
	go func() {
		err := cmd.Wait()
		_ = socket.Close()
		if cmd.ProcessState != nil && endedCleanly(cmd.ProcessState) {
			err = nil
		}
		m.do(func() { s.exited(err) })
	}()
	return nil
}

// listen reads on after READY=1, since a sender blocks once the socket is full.
func (s *service) listen(socket net.PacketConn, process *os.Process) {
	message := make([]byte, 4096)
	for {
		size, _, err := socket.ReadFrom(message)
		if err != nil {
			return
		}
		if slices.Contains(strings.Split(string(message[:size]), "\n"), "READY=1") {
			s.manager.do(func() {
				if s.process == process {
					s.ready()
				}
			})
		}
	}
}

func endedCleanly(state *os.ProcessState) bool {
	clean := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE}
	return state.Success() || slices.Contains(clean, state.Sys().(syscall.WaitStatus).Signal())
}
