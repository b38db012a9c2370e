package systemd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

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
		text, options, err := readOptions(path, "")
		if err != nil {
			return Command{}, err
		}
		command.Foreign = command.Foreign || i == 0 && !strings.HasPrefix(text, ownMark)
		for _, option := range options {
			value := strings.ReplaceAll(option.Value, "%N", strings.TrimSuffix(string(u), ".service"))
			switch option.Name {
			case "ExecStart":
				execStart = value
			case "EnvironmentFile":
				envFiles = append(envFiles, strings.TrimPrefix(value, "-"))
				if value == "" {
					envFiles = nil
				}
			case "Environment":
				for _, word := range splitWords(value) {
					name, value, _ := strings.Cut(word, "=")
					command.Env[name] = value
				}
			}
		}
	}
	for _, path := range envFiles {
		_, options, err := readOptions(filepath.Join(root, path), "[Service]\n")
		// A dry run need not be root, and does without the files that only root can read.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return Command{}, err
		}
		for _, option := range options {
			command.Env[option.Name] = strings.Join(splitWords(option.Value), " ")
		}
	}
	command.Words = expand(splitWords(strings.ReplaceAll(execStart, "%%", "%")), command.Env)
	if len(command.Words) > 0 {
		program := strings.TrimLeft(command.Words[0], "-+!:@")
		if prefixes := strings.TrimSuffix(command.Words[0], program); strings.Contains(prefixes, "@") {
			command.Words = command.Words[min(1, len(command.Words)-1):] // The next word is only its argv[0].
		}
		command.Words[0] = program
	}
	return command, nil
}

// dropIns lists the unit's drop-ins in the order that they apply, ours aside.
func (u Unit) dropIns(root string) (paths []string) {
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
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		paths = append(paths, byName[name])
	}
	return paths
}

var (
	comment      = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	continuation = regexp.MustCompile(`\\[ \t]*(\n|$)`)
	strayLine    = regexp.MustCompile(`(?m)^[ \t]*[^=\[\s][^=\n]*$`)
)

// serviceOptions returns the [Service] section of a unit file. systemd itself takes more than go-systemd's parser
// does: comments between continued lines, lines that assign nothing, and lines over 2 KiB, which the parser refuses
// only if it gets that much in one read. A unit that systemd runs must not keep a machine from joining.
func serviceOptions(text string) ([]*unit.UnitOption, error) {
	text = continuation.ReplaceAllString(comment.ReplaceAllString(text, ""), " ")
	var pieces []io.Reader
	for piece := range slices.Chunk([]byte(strayLine.ReplaceAllString(text, "")), unit.SYSTEMD_LINE_MAX/2) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	options, err := unit.DeserializeOptions(io.MultiReader(pieces...))
	return slices.DeleteFunc(options, func(o *unit.UnitOption) bool { return o.Section != "Service" }), err
}

// readOptions returns the text and the options of the file at path, with heading put before it.
func readOptions(path, heading string) (text string, options []*unit.UnitOption, err error) {
	data, err := textfile.Read(path)
	text = textfile.Clean(data)
	if err == nil {
		options, err = serviceOptions(heading + text)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, options, nil
}

// splitWords undoes systemd's quoting. An escape other than a quote or a backslash keeps its backslash.
func splitWords(text string) (words []string) {
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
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
func expand(words []string, env map[string]string) (expanded []string) {
	pairs := []string{"$$", "$"}
	for name, value := range env {
		pairs = append(pairs, "${"+name+"}", value)
	}
	replacer := strings.NewReplacer(pairs...)
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "${") {
			expanded = append(expanded, splitWords(env[name])...)
		} else {
			expanded = append(expanded, replacer.Replace(word))
		}
	}
	return expanded
}
