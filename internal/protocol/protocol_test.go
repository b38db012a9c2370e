package protocol

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/stsmock"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

const (
	instanceID = "i-0123456789abcdef0"
	worker     = "arn:aws:iam::123456789012:role/worker"
)

var binding = Binding{Hub: NewKeys().Fingerprint(), Node: NewKeys().Fingerprint(), WireGuardKey: sample.PeerKey}

// wire answers in this process, so that nothing is dialled, and keeps the requests.
type wire struct {
	http.Handler
	requests []*http.Request
}

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	w.requests = append(w.requests, request)
	recorder := httptest.NewRecorder()
	w.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}

func prove(t *testing.T, mock *stsmock.Mock, role, session, region string) Proof {
	proof, err := binding.Prove(t.Context(), mock.Assume(role, session), region, time.Now())
	require.NoError(t, err)
	return proof
}

func TestAProofHoldsInEveryPartition(t *testing.T) {
	for region, want := range map[string][2]string{
		"eu-central-1":    {"aws", "amazonaws.com"},
		"cn-north-1":      {"aws-cn", "amazonaws.com.cn"},
		"us-gov-west-1":   {"aws-us-gov", "amazonaws.com"},
		"eusc-de-east-1":  {"aws-eusc", "amazonaws.eu"},
		"us-iso-east-1":   {"aws-iso", "c2s.ic.gov"},
		"us-isob-east-1":  {"aws-iso-b", "sc2s.sgov.gov"},
		"eu-isoe-west-1":  {"aws-iso-e", "cloud.adc-e.uk"},
		"us-isof-south-1": {"aws-iso-f", "csp.hci.ic.gov"},
	} {
		arn := "arn:" + want[0] + ":iam::123456789012:role/a/path/worker"
		role, err := ParseRole(arn)
		require.NoError(t, err)
		mock := &stsmock.Mock{}
		w := &wire{Handler: mock}
		caller, err := STS{Transport: w}.Verify(t.Context(), binding, prove(t, mock, arn, instanceID, region), []Role{role}, time.Now())
		require.NoError(t, err)
		assert.Equal(t, Caller{role, instanceID}, caller)
		assert.Equal(t, "https://sts."+region+"."+want[1]+"/", w.requests[0].URL.String())
	}
}

func TestAnEndpointChangesOnlyWhereTheHubDials(t *testing.T) {
	mock := &stsmock.Mock{}
	w := &wire{Handler: mock}
	sts := STS{Transport: w, Endpoint: &url.URL{Scheme: "http", Host: "127.0.0.1:1"}}
	_, err := sts.Verify(t.Context(), binding, prove(t, mock, worker, instanceID, "us-east-2"), []Role{worker}, time.Now())
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:1", "sts.us-east-2.amazonaws.com"}, []string{w.requests[0].URL.Host, w.requests[0].Host})
}

func TestAProofThatCannotHoldCostsNoCall(t *testing.T) {
	for name, change := range map[string]func(*Proof){
		"no region": func(p *Proof) { p.Region = "example.com/" },
		"a bucket's host": func(p *Proof) {
			p.Region, p.Authorization = "s3-west-1", strings.Replace(p.Authorization, "us-east-2", "s3-west-1", 1)
		},
		"other partition": func(p *Proof) {
			p.Region, p.Authorization = "cn-north-1", strings.Replace(p.Authorization, "us-east-2", "cn-north-1", 1)
		},
		"other scope":     func(p *Proof) { p.Region = "us-west-2" },
		"keys not signed": func(p *Proof) { p.Authorization = strings.Replace(p.Authorization, ";x-wgjoin-binding", "", 1) },
		"broken token":    func(p *Proof) { p.SecurityToken += "\r\n" },
		"old":             func(p *Proof) { p.Date = time.Now().UTC().Add(-time.Hour).Format(dateFormat) },
	} {
		mock := &stsmock.Mock{}
		w, proof := &wire{Handler: mock}, prove(t, mock, worker, instanceID, "us-east-2")
		change(&proof)
		_, err := STS{Transport: w}.Verify(t.Context(), binding, proof, []Role{worker}, time.Now())
		require.Error(t, err, name)
		assert.Empty(t, w.requests, name)
	}
}

func TestOnlyAnInstancesSessionOfTheExactRoleCounts(t *testing.T) {
	for role, session := range map[string]string{
		worker:                                            "alice",
		worker + "2":                                      instanceID,
		"arn:aws:iam::123456789012:role/Worker":           instanceID,
		"arn:aws:iam::999999999999:role/worker":           instanceID,
		"arn:aws-cn:iam::123456789012:role/worker":        instanceID,
		"arn:aws:iam::123456789012:role/aws:ec2-instance": instanceID,
	} {
		mock := &stsmock.Mock{}
		_, err := STS{Transport: &wire{Handler: mock}}.Verify(t.Context(), binding, prove(t, mock, role, session, "us-east-2"), []Role{worker}, time.Now())
		require.Error(t, err, role)
		assert.Equal(t, RoleRefused, fault.From(err).Code, role)
	}
}

func TestOnlyAWholeAnswerFromSTSCounts(t *testing.T) {
	identity := "<Arn>arn:aws:sts::123456789012:assumed-role/worker/" + instanceID + "</Arn>"
	for name, handler := range map[string]http.HandlerFunc{
		"a refusal":  new(stsmock.Mock).ServeHTTP, // which repeats the token
		"a redirect": http.RedirectHandler("https://elsewhere.test/", http.StatusTemporaryRedirect).ServeHTTP,
		"another action": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "<Other><GetCallerIdentityResult>"+identity+"</GetCallerIdentityResult></Other>")
		},
		"too long": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "<GetCallerIdentityResponse><GetCallerIdentityResult>"+identity+"</GetCallerIdentityResult></GetCallerIdentityResponse>"+strings.Repeat(" ", maxSTSReply))
		},
	} {
		w, proof := &wire{Handler: handler}, prove(t, &stsmock.Mock{}, worker, instanceID, "us-east-2")
		_, err := STS{Transport: w}.Verify(t.Context(), binding, proof, []Role{worker}, time.Now())
		require.Error(t, err, name)
		assert.Len(t, w.requests, 1, name)
		assert.NotContains(t, err.Error(), proof.SecurityToken)
	}
}

func TestAHubsAddressHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"VPS.example.com": "vps.example.com:51820", "https://vps:443/": "vps:443", "2001:db8::1": "[2001:db8::1]:51820", "[2001:DB8::1]:1": "[2001:db8::1]:1",
		"vps:0": "", "vps:x": "", "a b": "", "203.0.113": "", "0.0.0.0": "", "": "",
	} {
		got, err := ParseAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestAnInviteIsFoundHoweverItWasPasted(t *testing.T) {
	invite := NewInvite()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{invite.Text.Reveal(), strings.ToUpper(invite.Text.Reveal())}).Draw(t, "case")
		parsed, err := ParseInvite(rapid.StringMatching(`(echo |"| |\n)?`).Draw(t, "before") + text + rapid.StringMatching(`( \| sudo|"|\r\n)?`).Draw(t, "after"))
		require.NoError(t, err)
		assert.Equal(t, invite, parsed)
		_, err = ParseInvite(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")])
		require.Error(t, err)
	})
	assert.NotContains(t, fmt.Sprint(invite, NewKeys()), invite.Text.Reveal()[13:])
}

func FuzzParse(f *testing.F) {
	f.Add("arn:aws:iam::123456789012:role/a/b")
	f.Add("[::1]:51820")
	f.Add(NewInvite().Text.Reveal())
	f.Add(string(NewKeys().Fingerprint()))
	f.Fuzz(func(t *testing.T, text string) {
		if role, err := ParseRole(text); err == nil {
			again, _ := ParseRole(string(role))
			assert.Equal(t, role, again)
		}
		if address, err := ParseAddress(text); err == nil {
			again, _ := ParseAddress(address)
			assert.Equal(t, address, again)
		}
		if fingerprint, err := ParseFingerprint(text); err == nil {
			assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, fingerprint)
		}
		if invite, err := ParseInvite(text); err == nil {
			again, _ := ParseInvite(invite.Text.Reveal())
			assert.Equal(t, invite, again)
		}
		if host, _ := stsHost(text); host != "" {
			assert.Regexp(t, `^sts\.[a-z-]+-[0-9]+\.[a-z0-9.-]+$`, host)
		}
	})
}
