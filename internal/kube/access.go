package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// A person's access is a service account in kube-system, and a binding of the same name to cluster-admin. Unlike a
// certificate, its token ends with it. The binding comes first and goes last, so that none is ever missed by a list.
const (
	accountsPath  = "/api/v1/namespaces/kube-system/serviceaccounts"
	bindingsPath  = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
	accessPrefix  = "wgjoin-kubeconfig-"
	accessLabel   = "wgjoin/kubeconfig"
	accessExpires = "wgjoin/expires"
)

// Access is one credential that has been given out.
type Access struct {
	Name             string
	Created, Expires time.Time
}

// Accesses lists them, by name.
func (c *Client) Accesses(ctx context.Context) (all []Access, _ error) {
	result, err := do(ctx, c.request(http.MethodGet).AbsPath(bindingsPath).Param("labelSelector", accessLabel))
	var list rbacv1.ClusterRoleBindingList
	if body, _ := result.Raw(); err == nil {
		err = json.Unmarshal(body, &list)
	}
	for _, binding := range list.Items {
		expires, _ := time.Parse(time.RFC3339, binding.Annotations[accessExpires])
		all = append(all, Access{binding.Labels[accessLabel], binding.CreationTimestamp.UTC(), expires})
	}
	return all, err
}

// Grant makes an access, and returns its token. The server may give that a shorter life than was asked for.
func (c *Client) Grant(ctx context.Context, name string, life time.Duration) (
	token secret.Text, expires time.Time, _ error) {
	meta := metav1.ObjectMeta{Name: accessPrefix + name, Labels: map[string]string{accessLabel: name}}
	account := corev1.ServiceAccount{ObjectMeta: meta}
	meta.Annotations = map[string]string{accessExpires: time.Now().Add(life).UTC().Format(time.RFC3339)}
	err := Write(ctx, c, http.MethodPost, bindingsPath, rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "kube-system", Name: meta.Name}},
	})
	if err != nil {
		return token, expires, err
	}
	if err = Write(ctx, c, http.MethodPost, accountsPath, account); err == nil {
		token, expires, err = c.requestToken(ctx, meta.Name, life)
	}
	if err != nil {
		err = errors.Join(err, c.Revoke(ctx, name))
	}
	return token, expires, err
}

// Revoke ends an access, if there is one of that name.
func (c *Client) Revoke(ctx context.Context, name string) error {
	if err := c.Delete(ctx, accountsPath+"/"+accessPrefix+name, ""); err != nil {
		return err
	}
	return c.Delete(ctx, bindingsPath+"/"+accessPrefix+name, "")
}

// requestToken takes no audience for the API server itself.
func (c *Client) requestToken(ctx context.Context, account string, life time.Duration, audiences ...string) (
	secret.Text, time.Time, error) {
	request := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, ExpirationSeconds: new(int64(life.Seconds())),
	}}
	body, err := exchange(ctx, c, http.MethodPost, accountsPath+"/"+account+"/token", request)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	return secret.New(request.Status.Token), request.Status.ExpirationTimestamp.UTC(), err
}
