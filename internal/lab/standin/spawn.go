package standin

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// component is a program that the real k3s has built in. So it ends when the stand-in does.
type component struct {
	program string
	args    []string
	log     *os.File
}

// newComponent opens the component's log, which is in /var/log and named after the program.
func newComponent(program string, args ...string) component {
	path := "/var/log/" + filepath.Base(program) + ".log"
	logFile := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	return component{program: program, args: args, log: logFile}
}

// run runs the program to its end.
func (c component) run() error {
	cmd := exec.Command(c.program, c.args...)
	cmd.Stdout = c.log
	cmd.Stderr = c.log
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "AWS_") { // The kubelet hands these on to a credential provider.
			cmd.Env = append(cmd.Env, variable)
		}
	}

	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig fires when the parent thread ends.
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

// readLog returns all that the program has logged, in this run and in earlier ones.
func (c component) readLog() []byte {
	data, _ := os.ReadFile(c.log.Name()) // A log that has been removed counts as empty.
	return data
}

// spawn runs a component in the background. The stand-in ends if the component does.
func spawn(program string, args ...string) {
	c := newComponent(program, args...)
	go func() {
		err := c.run()
		log.Fatalf("%s ended: %v; see %s", program, err, c.log.Name())
	}()
}
