package kube

import (
	"context"
	"encoding/json"
	"fmt"
)

// list decodes a collection item by item, so that it never holds more than one whole object.
func list[Object, Kept any](ctx context.Context, c *Client, path string, keep func(Object) Kept) (items []Kept, err error) {
	err = c.stream(ctx, path, func(decoder *json.Decoder) error {
		if _, err := decoder.Token(); err != nil {
			return err
		}
		for decoder.More() {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			if key != "items" {
				if err := decoder.Decode(new(json.RawMessage)); err != nil {
					return err
				}
				continue
			}
			if open, err := decoder.Token(); err != nil || open == nil {
				return err
			}
			for decoder.More() {
				var object Object
				if err := decoder.Decode(&object); err != nil {
					return err
				}
				items = append(items, keep(object))
			}
			_, err = decoder.Token() // A list that was cut short must not pass for a shorter one.
			return err
		}
		return fmt.Errorf("%s: the reply is no list", path)
	})
	return items, err
}
