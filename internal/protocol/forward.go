package protocol

// Several is left for package netmap, which should range over Roster.
func (l *Lease) Several() []Hub { return l.Roster }
