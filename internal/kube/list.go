package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

var errNoList = errors.New("the reply is no list")

// list decodes a collection item by item, so that it never holds more than one whole object.
func list[Object, Kept any](ctx context.Context, c *Client, path string, keep func(Object) Kept) (items []Kept, err error) {
	err = c.stream(ctx, path, func(decoder *json.Decoder) error {
		if items, err = decodeItems(decoder, keep); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	})
	return items, err
}

// decodeItems fails on anything but a whole list, since the hub takes a Node that is not in it for gone.
func decodeItems[Object, Kept any](decoder *json.Decoder, keep func(Object) Kept) (items []Kept, err error) {
	if err := skipToItems(decoder); err != nil {
		return nil, err
	}
	if open, err := decoder.Token(); err != nil || open == nil {
		return nil, err
	} else if open != json.Delim('[') {
		return nil, errNoList
	}
	for decoder.More() {
		var object Object
		if err := decoder.Decode(&object); err != nil {
			return nil, err
		}
		items = append(items, keep(object))
	}
	_, err = decoder.Token()
	return items, err
}

func skipToItems(decoder *json.Decoder) error {
	if open, err := decoder.Token(); open != json.Delim('{') {
		return errors.Join(errNoList, err)
	}
	for decoder.More() {
		if key, err := decoder.Token(); err != nil || key == "items" {
			return err
		}
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return err
		}
	}
	return errNoList
}
