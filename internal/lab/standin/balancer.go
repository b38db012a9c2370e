package standin

import (
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	balancerAddress = "127.0.0.1:6444"
	// serverTimeout is how long a server may take to accept a connection, or to answer a health check.
	serverTimeout = 3 * time.Second
)

// balancer is an agent's proxy to the servers. As k3s's does, it fails over, and does not spread the load.
type balancer struct {
	file string

	mu    sync.Mutex
	saved savedServers
	// current is the address of the server in use.
	current string
	// open holds the connections to current.
	open map[net.Conn]bool
}

// savedServers is the content of the balancer's file.
type savedServers struct {
	// ServerURL is the agent's flag server.
	ServerURL       string
	ServerAddresses []string
}

// loadServers returns what an earlier start has saved, provided that it had the same server URL.
func loadServers(file, serverURL string) savedServers {
	var saved savedServers
	data, _ := os.ReadFile(file) // There is no such file at the first start.
	if err := json.Unmarshal(data, &saved); err != nil || saved.ServerURL != serverURL {
		return savedServers{ServerURL: serverURL}
	}
	return saved
}

// defaultAddress returns the host and port of ServerURL.
func (s savedServers) defaultAddress() string {
	address := strings.TrimSuffix(strings.TrimPrefix(s.ServerURL, "https://"), "/")
	if _, _, err := net.SplitHostPort(address); err != nil {
		return address + ":443"
	}
	return address
}

func startBalancer(dir, serverURL string) (*balancer, error) {
	file := dir + "/etc/k3s-agent-load-balancer.json"
	saved := loadServers(file, serverURL)
	b := &balancer{file: file, saved: saved, current: saved.defaultAddress(), open: map[net.Conn]bool{}}

	listener, err := net.Listen("tcp", balancerAddress)
	if err != nil {
		return nil, err
	}
	go b.accept(listener)
	return b, nil
}

func (b *balancer) accept(listener net.Listener) {
	for {
		client := must(listener.Accept())
		go b.forward(client)
	}
}

// servers returns every known server in sorted order, rotated so that the server in use comes first.
func (b *balancer) servers() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := append([]string{b.current, b.saved.defaultAddress()}, b.saved.ServerAddresses...)
	slices.Sort(all)
	all = slices.Compact(all)
	first := slices.Index(all, b.current)
	return slices.Concat(all[first:], all[:first])
}

// use makes a server the current one, and closes the connections to any other.
func (b *balancer) use(server string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if server == b.current {
		return
	}
	log.Printf("Closing %d connections to load balancer server %s, and using %s", len(b.open), b.current, server)
	for conn := range b.open {
		_ = conn.Close()
	}
	b.current = server
}

// useNext moves on from a server that accepts connections and is of no use.
func (b *balancer) useNext() {
	if all := b.servers(); len(all) > 1 {
		b.use(all[1])
	}
}

// forward connects a client to the first server that accepts, and makes that server the current one.
func (b *balancer) forward(client net.Conn) {
	defer client.Close()
	for i, address := range b.servers() {
		server, err := net.DialTimeout("tcp", address, serverTimeout)
		if err != nil {
			continue
		}
		if i > 0 {
			b.use(address)
		}
		b.pipe(client, server, address)
		return
	}
}

// pipe copies both ways until the connection to the server ends.
func (b *balancer) pipe(client, server net.Conn, address string) {
	b.track(server, address)
	defer b.untrack(server)
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// track notes a new connection, and closes it if the balancer has left its server during the dial.
func (b *balancer) track(server net.Conn, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[server] = true
	if address != b.current {
		_ = server.Close()
	}
}

func (b *balancer) untrack(server net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, server)
}

// watch checks the servers every second, or every five seconds while only one is known.
func (b *balancer) watch(transport *http.Transport) {
	transport.DisableKeepAlives = false
	transport.TLSClientConfig.ServerName = "127.0.0.1" // Every server's certificate has this address.
	client := &http.Client{Transport: transport, Timeout: serverTimeout}
	for {
		b.refresh(client)
		time.Sleep(time.Second)
		if len(b.servers()) == 1 {
			time.Sleep(4 * time.Second)
		}
	}
}

// refresh saves the list of servers from the first server that gives one, and makes that server the current one.
func (b *balancer) refresh(client *http.Client) {
	for i, server := range b.servers() {
		list, err := askForServers(client, server)
		if err != nil {
			continue
		}
		b.save(list)
		if i > 0 {
			b.use(server)
		}
		return
	}
}

func askForServers(client *http.Client, server string) ([]string, error) {
	response, err := client.Get("https://" + server + "/v1-k3s/apiservers")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var list []string
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil { // A refusal is an object, and fails here.
		return nil, err
	}
	return list, nil
}

func (b *balancer) save(list []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.Sort(list)
	if slices.Equal(list, b.saved.ServerAddresses) {
		return
	}
	b.saved.ServerAddresses = list
	replaceFile(b.file, must(json.MarshalIndent(b.saved, "", "  ")))
}
