package lab

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// stat returns a field of /proc/PID/stat, by its number in proc(5).
func (p *Process) stat(number int) int64 {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	require.NoError(p.t, err)
	_, afterName, _ := strings.Cut(string(data), ") ")
	value, err := strconv.ParseInt(strings.Fields(afterName)[number-3], 10, 64)
	require.NoError(p.t, err)
	return value
}

// CPU returns the time that it has run for, in user space and in the kernel.
func (p *Process) CPU() time.Duration {
	return time.Duration(p.stat(14)+p.stat(15)) * time.Second / 100
}

// ResidentMB returns its resident size.
func (p *Process) ResidentMB() float64 { return float64(p.stat(24)*int64(os.Getpagesize())) / 1e6 }
