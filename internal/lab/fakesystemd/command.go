package fakesystemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// assignment is a line of an environment file, in the two forms that need no unescaping.
	assignment = regexp.MustCompile(`^(\w+)=(?:'([^']*)'|([^'"\\]*))$`)
	variable   = regexp.MustCompile(`^\$(\w+)$`)

	errSyntax = errors.New("the stand-in does not know this syntax")
)

// command reads the environment files anew, as systemd does at each start, and returns the program to run.
func (u unit) command(base []string) (*exec.Cmd, error) {
	env, err := u.environment(base)
	if err != nil {
		return nil, err
	}
	args, err := expand(u.commands[0], env)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: findProgram(args[0]), Args: args, Dir: "/"}
	for name, value := range env {
		if !slices.Contains(u.unset, name) {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, nil
}

func (u unit) environment(base []string) (map[string]string, error) {
	env := map[string]string{}
	for _, pair := range base {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	for _, path := range u.envFiles {
		path, optional := strings.CutPrefix(path, "-")
		text, err := os.ReadFile(path)
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		for _, line := range significantLines(string(text)) {
			parts := assignment.FindStringSubmatch(line)
			if parts == nil {
				return nil, fmt.Errorf("%s: %s: %w", path, line, errSyntax)
			}
			env[parts[1]] = parts[2] + parts[3]
		}
	}
	return env, nil
}

// expand splits a command into words. An argument that is $NAME becomes the words of that variable.
func expand(command string, env map[string]string) (args []string, err error) {
	for i, word := range strings.Fields(command) {
		name := variable.FindStringSubmatch(word)
		switch {
		case name != nil && i > 0 && !strings.ContainsAny(env[name[1]], `"'\`):
			args = append(args, strings.Fields(env[name[1]])...)
		case strings.Contains(word, "$"), i == 0 && strings.ContainsAny(word[:1], "-@+!:"):
			return nil, fmt.Errorf("%s in %s: %w", word, command, errSyntax)
		default:
			args = append(args, word)
		}
	}
	return args, nil
}

// findProgram looks in systemd's own fixed folders, whatever PATH says.
func findProgram(name string) string {
	if !filepath.IsAbs(name) {
		for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"} {
			if path := filepath.Join(dir, name); exists(path) {
				return path
			}
		}
	}
	return name
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
