package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Command is what a unit would run if wgjoin's drop-in were not there.
type Command struct {
	// Foreign says that the unit file is somebody else's, such as the official installer's.
	Foreign bool
	// Words is ExecStart, split and with variables expanded. It may be empty, and may hold secrets.
	Words []string
	// Env is the unit's environment. It may hold secrets.
	Env map[string]string
}

// Command reads the unit's file, drop-ins and environment files under root.
func (u Unit) Command(root string) (Command, error) {
	command := Command{Env: map[string]string{}}
	var execStart string
	var envFiles []string
	for i, path := range append([]string{u.find(root)}, u.dropIns(root)...) {
		if path == "" {
			continue
		}
		data, err := textfile.Read(path)
		if err != nil {
			return Command{}, fmt.Errorf("%s: %w", path, err)
		}
		text := textfile.Clean(data)
		command.Foreign = command.Foreign || i == 0 && !strings.HasPrefix(text, ownMark)
		for _, pair := range assignments(strings.ReplaceAll(text, "%N", strings.TrimSuffix(string(u), ".service"))) {
			switch pair.key {
			case "ExecStart":
				execStart = pair.value
			case "EnvironmentFile":
				if envFiles = append(envFiles, strings.TrimPrefix(pair.value, "-")); pair.value == "" {
					envFiles = nil
				}
			case "Environment":
				for _, word := range splitWords(pair.value) {
					name, value, _ := strings.Cut(word, "=")
					command.Env[name] = value
				}
			}
		}
	}
	for _, path := range envFiles {
		data, err := textfile.Read(filepath.Join(root, path))
		// A dry run need not be root, and does without the files that only root can read.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return Command{}, fmt.Errorf("%s: %w", path, err)
		}
		for _, pair := range assignments(textfile.Clean(data)) {
			command.Env[pair.key] = strings.Join(splitWords(pair.value), " ")
		}
	}
	command.Words = expand(splitWords(strings.ReplaceAll(execStart, "%%", "%")), command.Env)
	if len(command.Words) > 0 {
		command.Words[0] = strings.TrimLeft(command.Words[0], "-+!:")
	}
	return command, nil
}

// dropIns lists the unit's drop-ins in the order that they apply, ours aside.
func (u Unit) dropIns(root string) []string {
	byName := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		dir = filepath.Join(root, dir, string(u)+".d")
		entries, _ := os.ReadDir(dir) // Most of these folders do not exist.
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".conf") && name != dropInName {
				byName[name] = filepath.Join(dir, name)
			}
		}
	}
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		paths = append(paths, byName[name])
	}
	return paths
}

type assignment struct{ key, value string }

// assignments joins continued lines, between which systemd allows comments.
// go-systemd's unit parser keeps the backslashes and the comments in the value.
func assignments(text string) []assignment {
	var pairs []assignment
	var joined strings.Builder
	for line := range strings.Lines(text + "\n\n") {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		line, continues := strings.CutSuffix(line, `\`)
		joined.WriteString(line + " ")
		if continues {
			continue
		}
		if key, value, ok := strings.Cut(joined.String(), "="); ok {
			pairs = append(pairs, assignment{strings.TrimSpace(key), strings.TrimSpace(value)})
		}
		joined.Reset()
	}
	return pairs
}

// splitWords undoes systemd's quoting. An escape other than a quote or a backslash keeps its backslash.
func splitWords(text string) []string {
	var words []string
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && strings.IndexByte(`\'"`, text[i+1]) >= 0:
			i++
			word.WriteByte(text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
			continue
		default:
			word.WriteByte(c)
		}
		inWord = true
	}
	if inWord {
		words = append(words, word.String())
	}
	return words
}

// expand replaces a word $NAME with that variable's words, and ${NAME} within a word with its text.
func expand(words []string, env map[string]string) []string {
	pairs := []string{"$$", "$"}
	for name, value := range env {
		pairs = append(pairs, "${"+name+"}", value)
	}
	replacer := strings.NewReplacer(pairs...)
	var expanded []string
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "${") {
			expanded = append(expanded, splitWords(env[name])...)
		} else {
			expanded = append(expanded, replacer.Replace(word))
		}
	}
	return expanded
}
