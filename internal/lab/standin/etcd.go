package standin

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// LocalEtcd is where a server reaches its own etcd. Unlike k3s's, it has no TLS.
const LocalEtcd = "http://127.0.0.1:2379"

const (
	etcdLog = "/var/log/etcd.log"
	// soloPeerURL is etcd's default, which the data of a server without embedded etcd has in it.
	soloPeerURL = "http://localhost:2380"
)

// etcd is a server's member of k3s's embedded etcd.
type etcd struct {
	// db is the server's folder of that name.
	db            string
	node, address string
}

// EtcdMember is a member, as etcd's JSON gateway gives it. It has no name until it has started.
type EtcdMember struct {
	ID, Name             string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// embeddedEtcd returns nil for a server that keeps its data to itself, as k3s does with SQLite.
func embeddedEtcd(flags Flags) *etcd {
	e := &etcd{db: flags.dataDir() + "/server/db", node: flags.nodeName()}
	if exists(e.db + "/etcd/tombstone") {
		log.Print("tombstone file has been detected, removing data dir to rejoin the cluster")
		check(os.Rename(e.db+"/etcd", fmt.Sprint(e.db, "/etcd-old-", time.Now().Unix())))
	}
	wanted := flags.on("cluster-init") || flags.on("cluster-reset") || flags.last("server", "") != ""
	if !hasKubernetes() || !wanted && !e.hasData() {
		return nil
	}
	e.address = flags.list("node-ip", "")[0]
	if e.address == "" {
		e.address = firstAddress(flags.flannelLink()).String()
	}
	return e
}

func (e *etcd) hasData() bool { return exists(e.db + "/etcd/member/wal") }

func (e *etcd) url(port string) string { return "http://" + net.JoinHostPort(e.address, port) }

// name is the Node's, and a random part that lasts as long as the data.
func (e *etcd) name() string {
	if !exists(e.db + "/etcd/name") {
		replaceFile(e.db+"/etcd/name", []byte(e.node+"-"+strings.ToLower(rand.Text()[:8])))
	}
	return string(must(os.ReadFile(e.db + "/etcd/name")))
}

// migrate takes over what the server has stored so far.
func (e *etcd) migrate() {
	e.name()
	if !e.hasData() && exists(e.db+"/standin/member") {
		log.Print("Migrating content from sqlite to etcd")
		check(os.Rename(e.db+"/standin/member", e.db+"/etcd/member"))
	}
}

// start runs etcd, and returns once it votes and has a quorum. Without data it joins the members that are given, or
// with none it starts a cluster.
func (e *etcd) start(others []string, extra ...string) {
	state := "new"
	if others != nil {
		state = "existing"
	}
	// The timeouts are k3s's. Its etcd is newer, and has pre-vote by default.
	run := command(etcdLog, kubeBin+"/etcd", append(extra, "--name="+e.name(), "--data-dir="+e.db+"/etcd",
		"--listen-client-urls="+LocalEtcd+","+e.url("2379"), "--advertise-client-urls="+e.url("2379"),
		"--listen-peer-urls=http://127.0.0.1:2380,"+e.url("2380"), "--initial-advertise-peer-urls="+e.url("2380"),
		"--initial-cluster="+strings.Join(append(others, e.name()+"="+e.url("2380")), ","),
		"--initial-cluster-state="+state, "--heartbeat-interval=500", "--election-timeout=5000",
		"--pre-vote")...)
	logged, _ := os.ReadFile(etcdLog)
	go func() {
		err := run()
		if all, _ := os.ReadFile(etcdLog); !bytes.Contains(all[len(logged):], []byte("permanently removed")) {
			log.Fatalf("etcd ended: %v; see %s", err, etcdLog)
		}
		writeFile(e.db+"/etcd/tombstone", nil)
		log.Print("this node has been removed from the cluster - please restart k3s to rejoin the cluster")
	}()
	persist("Failed to test data store connection", func() error { return e.test(len(extra) > 0) })
}

// test fails unless this server is a voting member of a cluster with a quorum, under its present address.
func (e *etcd) test(isReset bool) error {
	if err := callEtcd(LocalEtcd, "kv/range", Patch{"key": []byte("health")}, &struct{}{}); err != nil {
		return err
	}
	members, err := etcdMembers(LocalEtcd)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(members, func(m EtcdMember) bool { return m.Name == e.name() && e.isAt(m) }):
		return nil
	case len(members) == 1 && (isReset || members[0].PeerURLs[0] == soloPeerURL):
		update := Patch{"ID": members[0].ID, "peerURLs": []string{e.url("2380")}}
		return callEtcd(LocalEtcd, "cluster/member/update", update, &struct{}{})
	}
	return fmt.Errorf("this server is a not a member of the etcd cluster. Found %v, expect: %s=%s",
		members, e.name(), e.url("2380"))
}

func (e *etcd) isAt(m EtcdMember) bool { return m.PeerURLs[0] == e.url("2380") }

// reset is `k3s server --cluster-reset`.
func (e *etcd) reset(flags Flags) error {
	switch {
	case flags.last("server", "") != "":
		return errors.New("cannot perform cluster-reset while server URL is set - " +
			"remove server from configuration before resetting")
	case exists(e.db + "/reset-flag"):
		return errors.New("managed etcd cluster membership was previously reset, please remove the cluster-reset " +
			"flag and start k3s normally. If you need to perform another cluster reset, you must first manually " +
			"delete the file at " + e.db + "/reset-flag")
	}
	e.migrate()
	check(os.Remove(e.db + "/etcd/name"))
	writeFile(e.db+"/reset-flag", nil)
	e.start(nil, "--force-new-cluster")
	log.Print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now. " +
		"Backup and delete ${datadir}/server/db on each peer etcd server and rejoin the nodes")
	return nil
}

func etcdMembers(base string) ([]EtcdMember, error) {
	var list struct{ Members []EtcdMember }
	err := callEtcd(base, "cluster/member/list", Patch{}, &list)
	return list.Members, err
}

func callEtcd(base, route string, request Patch, reply any) error {
	client := http.Client{Timeout: 3 * time.Second}
	response, err := client.Post(base+"/v3/"+route, "application/json", bytes.NewReader(must(json.Marshal(request))))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", route, body)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// persist tries until it succeeds, and logs each new cause of failure.
func persist(message string, try func() error) {
	var last string
	until(func() bool {
		err := try()
		if err != nil && err.Error() != last {
			last = err.Error()
			log.Print(message, ": ", last)
		}
		return err == nil
	})
}
