package userdata

// Documents is the old name of Parts.
func Documents(data []byte) ([]Part, error) { return Parts(data) }
