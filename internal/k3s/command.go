package k3s

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// programName matches the k3s binary by its name or absolute path, also as it is named in a release (k3s-arm64) or with
// its version (k3s-v1.34.3).
var programName = regexp.MustCompile(`^(/(.*/)?)?k3s([-_]?(v?[0-9].*|arm.*|amd64))?$`)

// findRole returns the subcommand among k3s's arguments, and its index. If there is none, the index is -1. Only --debug
// and --data-dir may come before the subcommand.
func findRole(args []string) (Role, int) {
	for i := 0; i < len(args); i++ {
		if role := Role(args[i]); role == RoleAgent || role == RoleServer {
			return role, i
		}
		if !strings.HasPrefix(args[i], "-") {
			return "", -1
		}

		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		isDataDir := longName(name) == FlagDataDir
		if !isDataDir && name != "debug" {
			return "", -1
		}
		if isDataDir && !hasValue {
			i++ // The next word is the folder, even if that is named "agent".
		}
	}
	return "", -1
}

// roleOfCommand returns the role of a command whose first word is k3s, or "" for any other command.
func roleOfCommand(words []string) Role {
	if len(words) == 0 || !programName.MatchString(words[0]) {
		return ""
	}
	role, _ := findRole(words[1:])
	return role
}

// ParseCommand returns the flags of a unit's command, which must either run k3s itself in the wanted role or be empty.
func ParseCommand(words []string, want Role) ([]Flag, error) {
	if len(words) == 0 {
		return nil, nil
	}
	program := words[0]
	args := words[1:]
	isK3s := programName.MatchString(program)
	if isK3s && len(args) == 0 {
		// This is how the command looks to a user other than root, who may not read the file with the arguments.
		return nil, nil
	}

	role, roleIndex := findRole(args)
	switch {
	case role == want:
		return parseFlags(args, roleIndex)
	case role != "":
		return nil, fmt.Errorf("runs a k3s %s, and this machine is to be a k3s %s; disable and remove that unit",
			role, want)
	case isK3s:
		return nil, fmt.Errorf("does not run `k3s %s`; put that word before the flags", want)
	default:
		return nil, fmt.Errorf("runs k3s through a shell or a wrapper (%s), so wgjoin cannot tell its flags; "+
			"write ExecStart=/usr/local/bin/k3s %s FLAGS, and move the rest to ExecStartPre= and Environment=",
			filepath.Base(program), want)
	}
}

// RoleInCommand returns the role of a k3s that a unit's command starts, even behind env, nice or sh -c. It returns ""
// if the command starts no k3s.
func RoleInCommand(words []string) Role {
	for i, word := range words {
		if role := roleOfCommand(words[i:]); role != "" {
			return role
		}

		// A shell's script follows -c, or a group of options such as -lc.
		isScript := i > 0 && strings.HasSuffix(words[i-1], "c")
		if !isScript {
			continue
		}
		if role := RoleInScript(word); role != "" {
			return role
		}
	}
	return ""
}

var (
	// beforeShellCommand matches what a command may follow in a script: a separator, a keyword, a wrapper or a
	// variable's assignment.
	beforeShellCommand = regexp.MustCompile(`[\n;&|(]|\b(exec|nohup|then|else|do|env|sudo)\s|\b\w+=\S*\s`)
	shellComment       = regexp.MustCompile(`(?m)(^|\s)#.*`)
)

// RoleInScript returns the role of a k3s that a shell script plainly starts, or "".
func RoleInScript(script string) Role {
	script = shellComment.ReplaceAllString(script, "")
	// Join continued lines, and drop quotes.
	script = strings.NewReplacer("\\\n", " ", `"`, "", "'", "").Replace(script)

	for _, command := range beforeShellCommand.Split(script, -1) {
		if role := roleOfCommand(strings.Fields(command)); role != "" {
			return role
		}
	}
	return ""
}
