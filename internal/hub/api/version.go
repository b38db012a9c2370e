package api

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// ifServed refuses a caller whose protocol the hub cannot serve, before work sees the request.
func ifServed[In, Out any](work routeFunc[In, Out]) routeFunc[In, Out] {
	return func(ctx context.Context, who Caller, in In) (Out, error) {
		if err := protocol.CheckCaller(who.Version); err != nil {
			var zero Out
			return zero, err
		}
		return work(ctx, who, in)
	}
}

// refuseMalformed blames the caller's protocol if the hub does not serve that, since its requests may then have
// another form.
func refuseMalformed(caller protocol.Version, malformed *fault.Error) *fault.Error {
	if err := protocol.CheckCaller(caller); err != nil {
		return fault.From(err)
	}
	return malformed
}

// versionOf returns the caller's protocol. A caller that announces no number speaks protocol 1 if its TLS hello named
// the keys that it trusts, as that protocol asks, and else protocol 0.
func versionOf(request *http.Request) protocol.Version {
	if connectionOf(request.Context()).namedKeys.Load() {
		return protocol.Announced(request.Header, 1)
	}
	return protocol.Announced(request.Header, 0)
}

func noteHello(hello *tls.ClientHelloInfo) {
	isHint := func(name string) bool { return strings.HasPrefix(name, protocol.HintPrefix) }
	connectionOf(hello.Context()).namedKeys.Store(slices.ContainsFunc(hello.SupportedProtos, isHint))
}
