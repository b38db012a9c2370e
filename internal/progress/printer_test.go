package progress

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/fault"
)

func TestALastingFailureIsToldOnceInTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		printer := NewPrinter(&out, Journal)
		attempt := func() {
			printer.Print(Event{Kind: StepDone, Step: Config, Text: "fine"})
			printer.Print(Event{Kind: Failed, Step: Tunnel, Fault: &fault.Error{What: "broken", Fix: "mend it"}})
		}
		const once = "<6>config: ok, fine (1ms)\n<3>not joined: tunnel: broken\n<3>  mend it\n"
		attempt()
		attempt()
		assert.Equal(t, once, out.String())
		time.Sleep(repeatAfter + time.Second)
		attempt()
		assert.Equal(t, once+once, out.String())
	})
}

func TestOnlyAWaitThatLastsIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		printer := NewPrinter(&out, Plain)
		sink := Sink(printer.Print).In(Verify)
		sink.Waiting(errors.New("brief"))
		sink.Changed("moved on")
		sink(Event{Kind: Bytes, Done: 1, Total: 2})
		time.Sleep(2 * longWait)
		sink.Waiting(errors.New("first"))
		sink.Waiting(errors.New("latest"))
		time.Sleep(2 * longWait)
		Sink(printer.Print).Waiting(errors.New("in no step"))
		time.Sleep(2 * longWait)
		printer.Close()
		assert.Equal(t, "verify: moved on\nverify: waiting: latest\nwaiting: in no step\n", out.String())
	})
}

func TestTheJournalGetsEachLineAtOnceWithItsPriority(t *testing.T) {
	var out strings.Builder
	sink := Sink(NewPrinter(&out, Journal).Print)
	sink.Changed("a")
	assert.Equal(t, "<6>a\n", out.String())
	sink.Warn("b")
	assert.Equal(t, "<6>a\n<4>warning: b\n", out.String())
}

func TestBriefOutputShowsItsDetailsOnlyAfterAFailure(t *testing.T) {
	var out strings.Builder
	printer := NewPrinter(&out, Plain)
	printer.Brief = true
	sink := Sink(printer.Print)

	sink.Changed("a detail")
	sink.Note("a note")
	assert.Equal(t, "a note\n", out.String())

	sink(Event{Kind: Failed, Fault: &fault.Error{What: "broken"}})
	assert.Equal(t, "a note\na detail\nnot joined: broken\n", out.String())
}

func TestATerminalGetsABarThatTheNextLineEnds(t *testing.T) {
	var out strings.Builder
	sink := Sink(NewPrinter(&out, Terminal).Print)
	sink(Event{Kind: Bytes, Done: 1e6, Total: -1})
	sink(Event{Kind: Bytes, Done: 1e6, Total: 10e6})
	sink.Changed("done")
	assert.Equal(t, "\r  1.0 MB\r  [###                           ]  10% of 10.0 MB\ndone\n", out.String())
}

func TestALastingTroubleIsToldAgainOnlyAfterItHasPassed(t *testing.T) {
	var told []string
	tell := func(text string) { told = append(told, text) }
	var repeats Repeats
	for _, err := range []error{errors.New("a"), errors.New("a"), nil, errors.New("a"), errors.New("b")} {
		repeats.TellError(t.Context(), err, tell)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	repeats.TellError(ended, errors.New("c"), tell)
	assert.Equal(t, []string{"a", "a", "b"}, told)
}
