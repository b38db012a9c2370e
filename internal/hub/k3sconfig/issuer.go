package k3sconfig

import (
	"strings"

	"github.com/wgjoin/wgjoin/internal/k3s"
)

// IssuerArg is the API server's flag for the issuers of service account tokens. The first that it is given signs.
const IssuerArg = "service-account-issuer"

// NoIssuerWarning is for an IAM role that is given while the cluster has no issuer that AWS can check.
const NoIssuerWarning = "AWS cannot check this cluster's tokens, so the role is of no use yet; " +
	"run: wgjoin hub aws-identity"

// OperatorsIssuer returns the issuer that signs by the operator's own flags, if AWS could use that. It is "" if those
// flags name no issuer, or one that is only a name within the cluster.
func (c Config) OperatorsIssuer() string {
	var signer string
	for _, flag := range k3s.FlagsOf(c.Flags) {
		name, value := flag.Argument()
		if flag.Name != k3s.FlagAPIServerArg || name != IssuerArg {
			continue
		}
		prepends := strings.Contains(flag.Value, IssuerArg+"-=")
		appends := strings.Contains(flag.Value, IssuerArg+"+=")
		if prepends || (signer == "" && !appends) {
			signer = value
		}
	}
	if !strings.HasPrefix(signer, "https://") || strings.HasPrefix(signer, "https://kubernetes.default") {
		return ""
	}
	return signer
}
