package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// Serving reports whether the service of the hub under root answers on its socket, which only root can use.
func Serving(ctx context.Context, root host.Root) bool {
	conn, err := unixsock.Dial(ctx, root.At(socketFile))
	return err == nil && conn.Close() == nil
}

// ErrOlderHub means that the service does not know a command.
var ErrOlderHub = fault.New("the hub that runs is older than this wgjoin", "restart it with: wgjoin hub init")

// Ask has the service carry a command out. While that is down, it opens the database and does so itself.
func Ask[In, Out any](ctx context.Context, root host.Root, command api.Command[In, Out], in In) (out Out, err error) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return unixsock.Dial(ctx, root.At(socketFile))
	}
	err = whenFree(ctx, func() (err error) { // Whoever has the database may be the service, as it starts.
		if Serving(ctx, root) {
			out, err = command.Call(ctx, &http.Transport{DisableKeepAlives: true, DialContext: dial}, "http://hub", in)
		} else {
			out, err = askDatabase(ctx, root, command, in)
		}
		return err
	})
	if errors.Is(err, protocol.ErrNoRoute) {
		err = ErrOlderHub
	}
	return out, err
}

func askDatabase[In, Out any](ctx context.Context, root host.Root, command api.Command[In, Out], in In) (
	none Out, _ error) {
	how := opening{log: slog.New(slog.DiscardHandler), readOnly: !command.Writes, detached: root != ""}
	h, ctx, err := open(ctx, root, how)
	if err != nil {
		return none, err
	}
	defer h.Close() // Whatever was asked for has been saved.
	if h.shared != nil && !how.readOnly && !how.detached {
		h.followCluster(ctx)
		for began := time.Now(); h.shared.Behind() != nil && time.Since(began) < localTimeout; {
			if !retry.Sleep(ctx, 50*time.Millisecond) {
				break
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, busyLimit/2)
	defer cancel()
	return command.Work(h.Server, ctx, in)
}

// busyLimit is how long the database is waited for.
const busyLimit = time.Minute

// whenFree calls use again for as long as another process has the database open.
func whenFree(ctx context.Context, use func() error) error {
	err := use()
	for began := time.Now(); errors.Is(err, store.ErrBusy) && ctx.Err() == nil && time.Since(began) < busyLimit; {
		err = use() // It has waited a while itself.
	}
	return err
}

// Invites lists the invites, and says which are spent.
func Invites(ctx context.Context, root host.Root) (report.Invites, error) {
	invites, err := Ask(ctx, root, api.Invites, struct{}{})
	for n, i := range invites {
		terms := registry.Invite{Uses: i.Uses, Used: i.Used, Expires: i.Expires, Revoked: i.Revoked}
		invites[n].Spent = terms.Spent(time.Now())
	}
	return invites, err
}

// Leases returns the members that hold one, by name.
func Leases(ctx context.Context, root host.Root) (map[string]report.Member, error) {
	members, err := Ask(ctx, root, api.Nodes, api.Listing{})
	return members.Leases(), err
}

// Story returns what the hub knows of the nodes of one name: first the one that has a lease, or else the latest.
func Story(ctx context.Context, root host.Root, name string) (report.NodeStory, error) {
	members, err := Ask(ctx, root, api.Nodes, api.Listing{Name: name})
	other := func(m report.Member) bool { return m.Name != name } // An older hub sends all.
	members = slices.DeleteFunc(members, other)
	if err != nil || len(members) == 0 {
		unknown := fault.Usage(fmt.Sprintf("the hub knows of no node %.70q", name), "see: wgjoin hub nodes")
		return report.NodeStory{}, cmp.Or[error](err, unknown)
	}
	slices.SortStableFunc(members, func(a, b report.Member) int {
		return cmp.Or(b.Ended, time.Now()).Compare(cmp.Or(a.Ended, time.Now()))
	})
	return report.NodeStory{Member: members[0], Others: members[1:]}, nil
}

// Watch calls changed with each member of this name, or with "" of any, and again at each change, until ctx ends.
func Watch(ctx context.Context, root host.Root, name string, changed func(report.Member) error) error {
	var known map[report.Member]bool
	for {
		switch members, err := Ask(ctx, root, api.Nodes, api.Listing{Recorded: true}); {
		case ctx.Err() != nil:
			return nil
		case err != nil && known == nil: // Later, the service may just be restarting.
			return err
		case err == nil:
			now := map[report.Member]bool{}
			for _, m := range members {
				if now[m.Essence()] = true; !known[m.Essence()] && (name == "" || m.Name == name) && changed(m) != nil {
					return nil // Nobody reads any more.
				}
			}
			known = now
		}
		retry.Sleep(ctx, time.Second)
	}
}
