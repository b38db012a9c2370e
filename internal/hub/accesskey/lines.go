package accesskey

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	namedValue = regexp.MustCompile(`(?i)(` + idNamePattern + `|` + keyNamePattern + `)` +
		`["']?[ \t]*[=:][ \t]*["']?([^\s"',;&|\\)\]}` + "`" + `]+)`)
	comment       = regexp.MustCompile(`#|(^|\s);`)
	profileHeader = regexp.MustCompile(`^\s*\[\s*(?:profile\s+)?([^\]]*)\]\s*(?:[#;]|$)`)
)

// readLines finds a name and its value on one line, whatever is around them. That covers the notations that have no
// reader of their own: PowerShell, cmd, tfvars, a command's arguments, and lines cut from a larger file.
func readLines(text string) fields {
	var found fields
	number := 0
	for line := range strings.Lines(text) {
		number++
		for _, f := range readLine(line) {
			found.add(f.half, f.value, fmt.Sprint("line ", number))
		}
		if found.full() {
			break
		}
	}
	return found
}

// readProfiles reads AWS's credentials and config files. A field's place is its profile, or its line if the profile has
// had that name before.
func readProfiles(text string) fields {
	if !mentionsKey(text) {
		return nil
	}
	var found fields
	var profile string
	var seen map[half]bool
	number := 0
	for line := range strings.Lines(text) {
		number++
		if header := profileHeader.FindStringSubmatch(line); header != nil {
			profile = strings.TrimSpace(header[1])
			seen = map[half]bool{}
			continue
		}
		if seen == nil { // No profile has begun.
			continue
		}
		for _, f := range readLine(line) {
			place := fmt.Sprintf("profile %.64q", profile)
			if seen[f.half] {
				place = fmt.Sprint("line ", number)
			}
			seen[f.half] = true
			found.add(f.half, f.value, place)
		}
		if found.full() {
			break
		}
	}
	return found
}

// readLine returns the fields before any comment, without their places.
func readLine(line string) fields {
	if !mentionsKey(line) {
		return nil
	}
	if at := comment.FindStringIndex(line); at != nil {
		line = line[:at[0]]
	}
	var found fields
	for _, match := range namedValue.FindAllStringSubmatch(line, maxFields+1) {
		found.add(halfNamed(match[1]), strings.TrimSuffix(match[2], "."), "")
	}
	return found
}
