// Package settings defines each of wgjoin's settings once, and reads them from flags, the environment, the config file
// and user data. It knows their shapes, not their meaning.
//
// A [Table] defines the settings of a worker or of the hub. Each source is read into a [Layer], [Merge] lays the layers
// over each other, and a [Checker] parses the values and collects their problems.
package settings

import "strings"

// Name is a setting's name. It serves as flag, as YAML key and, in upper case, as environment variable.
type Name string

// Variable returns the setting's own environment variable.
func (n Name) Variable() string {
	return "WGJOIN_" + strings.ToUpper(strings.ReplaceAll(string(n), "-", "_"))
}

// Shape is the form that a setting's value has.
type Shape int

const (
	// Text is one value, which is saved as a YAML string.
	Text Shape = iota
	// Bool is one value, whose flag may stand alone.
	Bool
	// Number is one value, which is saved without quotes.
	Number
	// List items hold no whitespace, so an environment variable separates them with whitespace.
	List
	// CommaList items hold no commas either, so any source may separate them with commas.
	CommaList
)

// Definition is one setting.
type Definition struct {
	Name    Name
	Shape   Shape
	Default string
	// Help names the value between backquotes, as the flag package expects.
	Help string
	// Also is another program's variable that is read when wgjoin's own is unset.
	Also string
	// FileOf is set if this setting names a file. It is the setting whose value that file holds.
	FileOf Name
	// Choices are offered by shell completion.
	Choices []string
	// Unsaved says that the setting applies to one call, so that `up` does not save it.
	Unsaved bool
	// MergedAsOneValue marks a list that is kept or replaced whole when sections of user data are merged. Adding up two
	// lists of hubs would mix two clusters.
	MergedAsOneValue bool
}

// IsList reports whether the setting has any number of items.
func (d Definition) IsList() bool {
	return d.Shape == List || d.Shape == CommaList
}
