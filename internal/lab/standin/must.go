package standin

// check ends the stand-in on a fault that only a broken lab can cause.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// must is check for a function that also returns a value.
func must[T any](value T, err error) T {
	check(err)
	return value
}
