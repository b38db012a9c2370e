package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var errNotJSON = fault.Refusal(protocol.BadRequest,
	"the request is not JSON of this route's form, or is over 32 KiB", "")

// JSON returns a handler that reads a JSON request, and writes work's reply or refusal as JSON. It ignores unknown
// fields.
func JSON[In, Out any](work func(context.Context, In) (Out, error)) http.HandlerFunc {
	return jsonHandler(work, errNotJSON)
}

// jsonHandler is JSON with the refusal for a request that cannot be read.
func jsonHandler[In, Out any](work func(context.Context, In) (Out, error), unreadable *fault.Error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
			refuse(w, unreadable)
			return
		}
		// Work that has begun is finished, even if the caller goes away.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), workTimeout)
		defer cancel()
		out, err := work(ctx, in)
		if err != nil {
			refuse(w, fault.From(err))
			return
		}
		reply(w, http.StatusOK, out)
	}
}

func refuse(w http.ResponseWriter, refusal *fault.Error) { reply(w, statusOf(refusal.Code), refusal) }

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	protocol.Announce(w.Header())
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller that did not get the reply asks again.
}

func statusOf(code fault.Code) int {
	switch code {
	case protocol.BadRequest, protocol.WrongProtocol:
		return http.StatusBadRequest
	case protocol.NameTaken, protocol.KeyTaken, protocol.InstanceAlive, protocol.RunsElsewhere, protocol.Outdated:
		return http.StatusConflict
	case protocol.SlowDown:
		return http.StatusTooManyRequests
	case protocol.Unavailable, protocol.NoQuorum, protocol.PoolFull, "":
		return http.StatusServiceUnavailable
	default:
		return http.StatusForbidden
	}
}
