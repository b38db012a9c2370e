package standin

import (
	"os"
	"path/filepath"
	"strings"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readTrimmed returns the text of a file that must exist, without the white space around the text.
func readTrimmed(path string) string { return strings.TrimSpace(string(must(os.ReadFile(path)))) }

// writeFile also makes the file's folders.
func writeFile(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, data, 0o600))
}

// replaceFile is writeFile for a file that the next start must find whole, even if this process is killed.
func replaceFile(path string, data []byte) {
	writeFile(path+".new", data)
	check(os.Rename(path+".new", path))
}

func writeScript(path, script string) {
	writeFile(path, []byte(script))
	check(os.Chmod(path, 0o700))
}

// enableNetSysctl turns on a setting under /proc/sys/net. Such a setting belongs to the network namespace, so the real
// machine's stays as it is.
func enableNetSysctl(key string) error { return os.WriteFile("/proc/sys/net/"+key, []byte("1"), 0o600) }
