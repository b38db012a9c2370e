package k3s

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// Role is the subcommand that k3s runs with.
type Role string

// The roles.
const (
	RoleAgent  Role = "agent"
	RoleServer Role = "server"
)

// findRole returns the subcommand among k3s's arguments, and its index or -1. Only two flags may come before it.
func findRole(args []string) (Role, int) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		isFlag := strings.HasPrefix(args[i], "-")
		switch {
		case Role(args[i]) == RoleAgent, Role(args[i]) == RoleServer:
			return Role(args[i]), i
		case isFlag && (name == string(FlagDataDir) || name == "d") && !hasValue:
			i++
		case !isFlag || name != "debug" && name != string(FlagDataDir) && name != "d":
			return "", -1
		}
	}
	return "", -1
}

var programName = regexp.MustCompile(`^(/(.*/)?)?k3s([-_]?(v?[0-9].*|arm.*|amd64))?$`)

// roleAt returns the role of a command whose first word is k3s, or "".
func roleAt(words []string) Role {
	if !programName.MatchString(words[0]) {
		return ""
	}
	role, _ := findRole(words[1:])
	return role
}

// ParseCommand returns the flags of a unit's command, which must be k3s itself in this role, or be empty.
func ParseCommand(words []string, want Role) ([]Flag, error) {
	if len(words) == 0 || len(words) == 1 && programName.MatchString(words[0]) { // Only root may read the rest.
		return nil, nil
	}
	role, at := findRole(words[1:])
	switch {
	case role == want:
		return parseFlags(words[1:], at)
	case role != "":
		return nil, fmt.Errorf("runs a k3s %s, and this machine is to be a k3s %s; disable and remove that unit",
			role, want)
	case programName.MatchString(words[0]):
		return nil, fmt.Errorf("does not run `k3s %s`; put that word before the flags", want)
	}
	return nil, fmt.Errorf("runs k3s through a shell or a wrapper (%s), so wgjoin cannot tell its flags; "+
		"write ExecStart=/usr/local/bin/k3s %s FLAGS, and move the rest to ExecStartPre= and Environment=",
		filepath.Base(words[0]), want)
}

var (
	// scriptBreak is where a shell's command may begin.
	scriptBreak   = regexp.MustCompile(`[\n;&|(]|\b(exec|nohup|then|else|do|env|sudo)\s|\b\w+=\S*\s`)
	scriptComment = regexp.MustCompile(`(?m)(^|\s)#.*`)
)

// RoleInCommand returns the role of a k3s that a unit's command starts, even behind env, nice or sh -c, or "".
func RoleInCommand(words []string) Role {
	for i, word := range words {
		role := roleAt(words[i:])
		if role != "" {
			return role
		}
		if role := RoleInScript(word); role != "" && i > 0 && strings.HasSuffix(words[i-1], "c") {
			return role
		}
	}
	return ""
}

// RoleInScript returns the role of a k3s that a shell script plainly starts, or "".
func RoleInScript(text string) Role {
	text = strings.NewReplacer("\\\n", " ", `"`, "", "'", "").Replace(scriptComment.ReplaceAllString(text, ""))
	for _, command := range scriptBreak.Split(text, -1) {
		if words := strings.Fields(command); len(words) > 0 && roleAt(words) != "" {
			return roleAt(words)
		}
	}
	return ""
}
