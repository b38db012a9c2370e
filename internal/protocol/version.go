package protocol

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Version is the protocol's number. A new field or route leaves the number as it is. Only a change that would make the
// other side go wrong raises it.
type Version int

const (
	// Current is the protocol that this wgjoin speaks.
	Current Version = 1
	// OldestServed is the lowest number that this wgjoin's hub serves.
	OldestServed Version = 1
)

const versionHeader = "Wgjoin-Protocol"

// Announce puts the current number into the header of a request or a reply.
func Announce(header http.Header) { header.Set(versionHeader, strconv.Itoa(int(Current))) }

// Announced returns the number in a header, or else unstated. A number that cannot be read counts as 0.
func Announced(header http.Header, unstated Version) Version {
	text := header.Get(versionHeader)
	if text == "" {
		return unstated
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return Version(number)
}

// CheckCaller returns the hub's refusal of a caller whose protocol it cannot serve.
func CheckCaller(caller Version) error {
	if caller > Current {
		return hubTooOld(caller, Current)
	}
	if caller < OldestServed {
		what := fmt.Sprintf("this machine's wgjoin is too old for the hub: it speaks protocol %d, and the hub needs %d",
			caller, OldestServed)
		return fault.Refusal(WrongProtocol, what,
			"install the hub's version of wgjoin on this machine, or build its image again")
	}
	return nil
}

// checkHub returns the caller's own refusal of a hub that is too old for it. A newer hub decides for itself.
func checkHub(hub Version) error {
	if hub < Current {
		return hubTooOld(Current, hub)
	}
	return nil
}

const upgradeHub = "upgrade wgjoin on the hub first, and run there: wgjoin hub init"

func hubTooOld(caller, hub Version) error {
	what := fmt.Sprintf("the hub's wgjoin is too old for this machine: it speaks protocol %d, and this machine %d",
		hub, caller)
	return fault.Refusal(WrongProtocol, what, upgradeHub)
}

// unknownRoute is the refusal for a 404, which only a hub that is older than the route gives.
func unknownRoute(route string) error {
	return fault.Refusal(WrongProtocol, "the hub's wgjoin is too old to answer "+route, upgradeHub)
}
