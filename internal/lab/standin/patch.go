package standin

// Patch is a JSON merge patch, or any object whose fields Object lacks.
type Patch = map[string]any

// child returns the object under a key, or nil if there is none.
func child(object Patch, key string) Patch {
	value, _ := object[key].(Patch)
	return value
}

// merge applies a JSON merge patch to an object.
func merge(object, patch Patch) {
	for key, value := range patch {
		switch {
		case value == nil:
			delete(object, key)
		case child(patch, key) != nil && child(object, key) != nil:
			merge(child(object, key), child(patch, key))
		default:
			object[key] = value
		}
	}
}

// contradicts reports whether wanted has a value for a field, and actual has another value or none.
func contradicts(wanted, actual Patch, field string) bool {
	return wanted[field] != nil && wanted[field] != actual[field]
}
