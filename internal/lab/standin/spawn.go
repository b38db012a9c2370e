package standin

import (
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// command returns what runs a part that k3s has built in, which ends when k3s does.
func command(logFile, program string, args ...string) (run func() error) {
	output := must(os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	return func() error {
		cmd := exec.Command(program, args...)
		cmd.Stdout, cmd.Stderr, cmd.Env = output, output, []string{"PATH=/usr/sbin:/usr/bin"}
		for _, variable := range os.Environ() { // The kubelet hands these on to a credential provider.
			if strings.HasPrefix(variable, "AWS_") {
				cmd.Env = append(cmd.Env, variable)
			}
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		return cmd.Run()
	}
}

// spawn runs such a part, and ends k3s with it.
func spawn(logFile, program string, args ...string) {
	run := command(logFile, program, args...)
	go func() { log.Fatalf("%s ended: %v; see %s", program, run(), logFile) }()
}

// spawnControl runs a part of the control plane. With etcd it may end for want of a quorum, and is started again.
func (s *Server) spawnControl(name string, args ...string) {
	logFile, program := "/var/log/"+name+".log", kubeBin+"/"+name
	if s.etcd == nil {
		spawn(logFile, program, args...)
		return
	}
	run := command(logFile, program, args...)
	go func() {
		for {
			log.Printf("%s ended: %v; see %s", program, run(), logFile)
			time.Sleep(time.Second)
			until(func() bool { return s.etcd.test(false) == nil })
		}
	}()
}
