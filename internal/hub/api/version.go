package api

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// ifServed refuses a caller whose protocol the hub cannot serve, before work sees the request.
func ifServed[In, Out any](work func(context.Context, caller, In) (Out, error)) func(context.Context, caller, In) (
	Out, error) {
	return func(ctx context.Context, who caller, in In) (Out, error) {
		if err := protocol.CheckCaller(who.version); err != nil {
			var zero Out
			return zero, err
		}
		return work(ctx, who, in)
	}
}

// versionOf returns the caller's protocol. A caller that announces no number speaks protocol 1 if its TLS hello named
// the keys that it trusts, as that protocol asks, and else protocol 0.
func versionOf(request *http.Request) protocol.Version {
	if namedKeys(request.Context()).Load() {
		return protocol.Announced(request.Header, 1)
	}
	return protocol.Announced(request.Header, 0)
}

type namedKeysKey struct{}

// withHello gives a connection's context a place for what noteHello finds.
func withHello(ctx context.Context) context.Context {
	return context.WithValue(ctx, namedKeysKey{}, new(atomic.Bool))
}

func namedKeys(ctx context.Context) *atomic.Bool { return ctx.Value(namedKeysKey{}).(*atomic.Bool) }

func noteHello(hello *tls.ClientHelloInfo) {
	isHint := func(name string) bool { return strings.HasPrefix(name, protocol.HintPrefix) }
	namedKeys(hello.Context()).Store(slices.ContainsFunc(hello.SupportedProtos, isHint))
}
