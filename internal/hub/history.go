package hub

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/report"
)

// maxHistory bounds each kind of history, so that a flood of refusals cannot push out the nodes that left.
const maxHistory = 200

// remember adds to the history. A node that is refused again replaces its entry. It reports whether this is news.
func (h *hub) remember(entry report.Member) (news bool) {
	entry.Ended, news = time.Now().UTC(), true
	h.history = slices.DeleteFunc(h.history, func(old report.Member) bool {
		again := old.State == report.Refused && entry.State == report.Refused && old.Name == entry.Name
		news = news && (!again || old.Error != entry.Error)
		return again
	})
	h.history, h.historyDirty = append(h.history, entry), true
	sameKind := func(old report.Member) bool { return old.State == entry.State }
	if len(slices.DeleteFunc(slices.Clone(h.history), func(old report.Member) bool { return !sameKind(old) })) > maxHistory {
		oldest := slices.IndexFunc(h.history, sameKind)
		h.history = slices.Delete(h.history, oldest, oldest+1)
	}
	return news
}

// printable makes a stranger's text safe for a terminal and bounds it.
func printable(text string, most int) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
	return string(runes[:min(len(runes), most)])
}
