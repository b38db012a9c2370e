package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/credprovider"
	"github.com/wgjoin/wgjoin/internal/worker/health"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

const readLimit = 5 * time.Second

// watchHealth follows a join that has succeeded, until ctx ends or it has told rejoin why the join must be made again.
func watchHealth(ctx context.Context, joined join.Result, log progress.Sink, rejoin func(why string)) {
	s := joined.Spec
	o := &observer{Result: joined, log: log, reader: s.NodeReader()}
	defer o.reader.Close()
	o.watch = health.Start(joined.Path.Received, s.Identity.Name, o.expires(), time.Now())
	var why health.Reason
	for why == "" && retry.Sleep(ctx, health.Every) {
		why = o.look(ctx)
	}
	if ctx.Err() == nil {
		rejoin(string(why))
	}
}

// observer tells a health.Watch what there is to see.
type observer struct {
	join.Result
	log    progress.Sink
	watch  *health.Watch
	reader *k3s.NodeReader
	// reported is the expiry that the hub has been told of, and tried says that it has been called at all.
	reported time.Time
	tried    bool
}

func (o *observer) look(ctx context.Context) health.Reason {
	link, _ := o.Path.Inspect(o.Spec.Interface) // The repair reports a link that cannot be read.
	if link.Running && (link.Index != o.Path.Index || link.MTU != o.Path.MTU) {
		return health.Reason(o.Spec.Interface + " has changed")
	}
	why, knock := o.watch.SawTunnel(link.Received)
	if knock {
		o.Path.Knock()
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	if why == "" && o.watch.WantsNode() {
		why = o.readNode(ctx)
	}
	if why == "" && o.watch.WantsSurvey() {
		o.mendECR(ctx)
		join.PassOnMarks(ctx, o.Spec, true, o.log)
		why = cmp.Or(o.checkPublicIP(ctx), o.checkCertificate(), o.checkCA(ctx))
	}
	if why == "" && !knock {
		o.reportCertificate(ctx)
	}
	return why
}

func (o *observer) readNode(ctx context.Context) health.Reason {
	node, err := o.reader.Read(ctx)
	switch {
	case err == nil && o.Spec.StartK3s && k3s.StalePodNetwork(node.PodRanges):
		return "its Node has another pod range"
	case err == nil:
		return o.watch.SawNode(health.Present)
	case errors.Is(err, k3s.ErrNoNode):
		return o.watch.SawNode(health.Absent)
	case errors.Is(err, k3s.ErrNoCertificate) && !o.Spec.StartK3s:
		ca, err := retry.Race(ctx, o.reader.Servers, func(ctx context.Context, server *url.URL) ([]byte, error) {
			ca, _, err := kube.CACerts(ctx, server)
			return ca, err
		}, nil)
		if err == nil && kube.SameCA(ca, o.Cluster.CA) {
			return o.watch.SawNode(health.NotYet)
		}
	}
	return o.watch.SawNode(health.Failed)
}

// checkCA notices a rotation that the old certificates survive. k3s would not survive its next start, since
// its token pins the old CA.
func (o *observer) checkCA(ctx context.Context) health.Reason {
	if client, err := o.reader.Client(); err == nil {
		if ca, err := client.Get(ctx, "/cacerts", nil); err == nil && !kube.SameCA(ca, o.Cluster.CA) {
			return "the server has a new CA"
		}
	}
	return ""
}

// mendECR puts back a provider that has gone missing, without which k3s would not survive its next start.
func (o *observer) mendECR(ctx context.Context) {
	if o.Spec.Root.Has(credprovider.ConfigFile) {
		_ = plan.Apply(ctx, join.ECRWiring(o.Spec).Changes(o.log), o.log) // They warn, and never fail.
	}
}

func (o *observer) checkPublicIP(ctx context.Context) health.Reason {
	if o.Spec.Instance.ID == "" || o.Spec.ExternalIP != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, sources.Brief)
	defer cancel()
	now, err := sources.Provider(o.Spec.Settings).Instance(ctx, nil)
	if err == nil && now.PublicIP != o.Spec.Instance.PublicIP {
		return "its public IP has changed"
	}
	return ""
}

func (o *observer) checkCertificate() health.Reason {
	return o.watch.SawCertificate(o.Spec.Identity.Name, o.expires(), time.Now())
}

// expires reads the certificate anew, since k3s replaces it at each start. It is zero if there is none.
func (o *observer) expires() time.Time {
	if certificate, _ := o.Spec.Machine.Agent.Certificate(); certificate != nil {
		return certificate.Leaf.NotAfter
	}
	return time.Time{}
}

// reportCertificate tells the hub of each new one, for its metrics.
func (o *observer) reportCertificate(ctx context.Context) {
	if !o.Spec.Enrols() || o.tried && !o.watch.WantsSurvey() {
		return
	}
	expires := o.expires()
	if expires.IsZero() || expires.Equal(o.reported) {
		return
	}
	err := state.CallHub(ctx, o.Spec.Root, func(ctx context.Context, hub *protocol.Client) error {
		_, err := protocol.ReportRoute.Post(ctx, hub, protocol.Report{CertificateExpires: expires})
		return err
	})
	o.tried = true
	if err == nil { // Else the next survey tries again.
		o.reported = expires
	}
}
