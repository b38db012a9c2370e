package progress

import (
	"bytes"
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
		time.Sleep(2 * patience)
		sink.Waiting(errors.New("first"))
		sink.Waiting(errors.New("latest"))
		time.Sleep(2 * patience)
		Sink(printer.Print).Waiting(errors.New("in no step"))
		time.Sleep(2 * patience)
		printer.Close()
		assert.Equal(t, "verify: moved on\nverify: waiting: latest\nwaiting: in no step\n", out.String())
	})
}

func TestTheJournalGetsRoutineLinesSoonAndOthersAtOnceAndAllInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		printer := NewPrinter(&out, Journal)
		sink := Sink(printer.Print)
		sink.Changed("a")
		sink.Warn("b")
		assert.Equal(t, "<6>a\n<4>warning: b\n", out.String())
		sink.Changed("c")
		time.Sleep(journalDelay)
		synctest.Wait()
		sink.Changed("d")
		assert.Equal(t, "<6>a\n<4>warning: b\n<6>c\n", out.String())
		printer.Close()
		assert.Contains(t, out.String(), "<6>c\n<6>d\n")
	})
}
