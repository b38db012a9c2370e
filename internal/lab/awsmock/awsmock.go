// Package awsmock answers the calls to EC2, Auto Scaling and ECR that wgjoin makes, with the states and faults that
// moto cannot show. It checks no signature: the tests against moto do.
package awsmock

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// Group is the one Auto Scaling group, which every instance is in.
	Group = "workers"
	// pageSize is small, so that most replies have pages.
	pageSize = 2
)

// Call is a request that the mock has had.
type Call struct {
	Action, Region, Host string
	// Instances are those that it names.
	Instances []string
}

// Mock is ready to use as its zero value.
type Mock struct {
	mu       sync.Mutex
	states   map[string]string
	waiting  map[string]bool
	refusals map[string]string
	calls    []Call
}

func put[V comparable](m *Mock, into *map[string]V, key string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if *into == nil {
		*into = map[string]V{}
	}
	(*into)[key] = value
}

// SetState gives an instance one of EC2's states. With "", EC2 does not know it.
func (m *Mock) SetState(id, state string) { put(m, &m.states, id, state) }

// Hold makes the hook wgjoin-terminating wait for an instance.
func (m *Mock) Hold(id string) { put(m, &m.waiting, id, true) }

// Holds reports whether it still does.
func (m *Mock) Holds(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.waiting[id]
}

// Refuse answers an action with an error's code from now on. "" ends that.
func (m *Mock) Refuse(action, code string) { put(m, &m.refusals, action, code) }

// Calls returns those of one action so far, or with "" all.
func (m *Mock) Calls(action string) []Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.calls), func(c Call) bool { return action != "" && c.Action != action })
}

// Password is what ECR gives in a region.
func Password(region string) string { return "password-of-" + region }

func callOf(r *http.Request) Call {
	_, target, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	scope := append(strings.Split(r.Header.Get("Authorization"), "/"), "", "")
	call := Call{Action: cmp.Or(target, r.FormValue("Action")), Region: scope[2], Host: cmp.Or(r.Host, r.URL.Host)}
	for _, prefix := range []string{"Filter.1.Value.", "InstanceIds.member."} {
		for i := 1; r.FormValue(fmt.Sprint(prefix, i)) != ""; i++ {
			call.Instances = append(call.Instances, r.FormValue(fmt.Sprint(prefix, i)))
		}
	}
	if id := r.FormValue("InstanceId"); id != "" {
		call.Instances = []string{id}
	}
	return call
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := callOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, call)
	known := slices.DeleteFunc(slices.Clone(call.Instances), func(id string) bool { return m.states[id] == "" })
	code := m.refusals[call.Action]
	switch {
	case code != "":
		refuse(w, r, code)
	case call.Action == "GetAuthorizationToken":
		fmt.Fprintf(w, `{"authorizationData": [{"authorizationToken": %q, "expiresAt": %.9E}]}`,
			base64.StdEncoding.EncodeToString([]byte("AWS:"+Password(call.Region))),
			float64(time.Now().Add(12*time.Hour).Unix()))
	case call.Action == "DescribeInstances" && len(call.Instances) > 200:
		refuse(w, r, "FilterLimitExceeded")
	case call.Action == "DescribeInstances":
		from, _ := strconv.Atoi(r.FormValue("NextToken"))
		m.describe(w, known, from)
	case call.Action == "DescribeAutoScalingInstances":
		members := strings.Repeat("<member><AutoScalingGroupName>"+Group+"</AutoScalingGroupName></member>", len(known))
		answer(w, call.Action, "<AutoScalingInstances>"+members+"</AutoScalingInstances>")
	case call.Action == "CompleteLifecycleAction" && m.waiting[r.FormValue("InstanceId")] &&
		r.FormValue("LifecycleHookName") == "wgjoin-terminating" && r.FormValue("LifecycleActionResult") == "CONTINUE":
		delete(m.waiting, r.FormValue("InstanceId"))
		answer(w, call.Action, "")
	default:
		refuse(w, r, "ValidationError")
	}
}

func (m *Mock) describe(w http.ResponseWriter, ids []string, from int) {
	fmt.Fprint(w, "<DescribeInstancesResponse><reservationSet>")
	for _, id := range ids[min(from, len(ids)):min(from+pageSize, len(ids))] {
		fmt.Fprintf(w, "<item><instancesSet><item><instanceId>%s</instanceId><instanceState><name>%s</name>"+
			"</instanceState></item></instancesSet></item>", id, m.states[id])
	}
	fmt.Fprint(w, "</reservationSet>")
	if from+pageSize < len(ids) {
		fmt.Fprintf(w, "<nextToken>%d</nextToken>", from+pageSize)
	}
	fmt.Fprint(w, "</DescribeInstancesResponse>")
}

func answer(w http.ResponseWriter, action, result string) {
	fmt.Fprintf(w, "<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
}

// refuse repeats the session token in its message, as AWS can.
func refuse(w http.ResponseWriter, r *http.Request, code string) {
	format := "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>"
	if r.Header.Get("X-Amz-Target") != "" {
		format = `{"__type": %q, "message": %q}`
	}
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprintf(w, format, code, r.Header.Get("X-Amz-Security-Token"))
}
