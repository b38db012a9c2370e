package settings

import (
	"fmt"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Checker gathers the problems of one layer.
type Checker struct {
	Layer    Layer
	Problems fault.Problems
}

// Add records a problem with a setting. A nil err adds nothing.
func (c *Checker) Add(name Name, err error) {
	c.Problems.Add(string(name), c.Layer[name].Source, err)
}

// Field parses a setting, and gives the zero value if it is unset or has a problem.
func Field[T any](c *Checker, name Name, parse func(string) (T, error)) (parsed T) {
	value := c.Layer.Get(name)
	if len(value.Items) == 0 || value.Unreadable {
		return parsed
	}
	var err error
	if name != WGConfig { // whose comments and hooks may hold anything
		err = textfile.CheckFilled(strings.TrimSpace(value.Text()))
	}
	if err == nil {
		var result T
		if result, err = parse(value.Text()); err == nil {
			return result
		}
	}
	c.Add(name, err)
	return parsed
}

// Items is Field for a list.
func Items[T any](c *Checker, name Name, parse func(string) (T, error)) (parsed []T) {
	for _, text := range c.Layer[name].Items {
		item, err := parse(text)
		c.Add(name, err)
		parsed = append(parsed, item)
	}
	return parsed
}

// Texts is the reverse of Items.
func Texts[T any](items []T) (texts []string) {
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}
