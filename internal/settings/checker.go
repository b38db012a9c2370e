package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Checker gathers the problems of one layer, so that all of them can be reported at once.
type Checker struct {
	Layer    Layer
	Problems fault.Problems
}

// Add records a problem with a setting. A nil err adds nothing.
func (c *Checker) Add(name Name, err error) {
	c.Problems.Add(string(name), c.Layer[name].Source, err)
}

// Field parses a setting or its default. It returns the zero value if there is neither, or if the value has a problem.
func Field[T any](c *Checker, name Name, parse func(string) (T, error)) T {
	var zero T
	value := c.Layer.Get(name)
	if len(value.Items) == 0 || value.Unreadable {
		return zero
	}

	// The comments and hooks of a wg-quick file may hold anything that looks like a placeholder.
	if name != WGConfig {
		if err := textfile.CheckFilled(strings.TrimSpace(value.Text())); err != nil {
			c.Add(name, err)
			return zero
		}
	}

	parsed, err := parse(value.Text())
	if err != nil {
		c.Add(name, err)
		return zero
	}
	return parsed
}

// Items parses each item of a list. The result has an element for every item, also for an item that has a problem.
func Items[T any](c *Checker, name Name, parse func(string) (T, error)) []T {
	var parsed []T
	for _, text := range c.Layer[name].Items {
		item, err := parse(text)
		c.Add(name, err)
		parsed = append(parsed, item)
	}
	return parsed
}

// Distinct parses each item of a list. It leaves out an item that has a problem, or that repeats an earlier one.
func Distinct[T comparable](c *Checker, name Name, parse func(string) (T, error)) []T {
	var parsed []T
	for _, text := range c.Layer[name].Items {
		if err := textfile.CheckFilled(text); err != nil {
			c.Add(name, err)
			continue
		}
		item, err := parse(text)
		if err != nil {
			c.Add(name, err)
			continue
		}
		if !slices.Contains(parsed, item) {
			parsed = append(parsed, item)
		}
	}
	return parsed
}

// Texts formats each item of a list. It is the reverse of Items.
func Texts[T any](items []T) []string {
	var texts []string
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}
