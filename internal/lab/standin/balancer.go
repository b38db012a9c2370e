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

// balancer is an agent's way to the servers. As k3s's does, it fails over, and does not spread the load.
type balancer struct {
	file string

	mu      sync.Mutex
	saved   savedServers
	current string
	// open are the connections to current.
	open map[net.Conn]bool
}

type savedServers struct {
	ServerURL       string
	ServerAddresses []string
}

func startBalancer(dir, serverURL string) (*balancer, error) {
	b := &balancer{file: dir + "/etc/k3s-agent-load-balancer.json", open: map[net.Conn]bool{}}
	if old, _ := os.ReadFile(b.file); json.Unmarshal(old, &b.saved) != nil || b.saved.ServerURL != serverURL {
		b.saved = savedServers{ServerURL: serverURL}
	}
	b.current = b.saved.fallback()
	listener, err := net.Listen("tcp", balancerAddress)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			go b.forward(must(listener.Accept()))
		}
	}()
	return b, nil
}

func (s savedServers) fallback() string {
	address := strings.TrimSuffix(strings.TrimPrefix(s.ServerURL, "https://"), "/")
	if _, _, err := net.SplitHostPort(address); err != nil {
		return address + ":443"
	}
	return address
}

// servers returns all that it knows in a ring, from the one in use.
func (b *balancer) servers() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := append([]string{b.current, b.saved.fallback()}, b.saved.ServerAddresses...)
	slices.Sort(all)
	all = slices.Compact(all)
	at := slices.Index(all, b.current)
	return slices.Concat(all[at:], all[:at])
}

// use closes the connections to any other server.
func (b *balancer) use(server string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if server != b.current {
		log.Printf("Closing %d connections to load balancer server %s, and using %s", len(b.open), b.current, server)
		for conn := range b.open {
			_ = conn.Close()
		}
		b.current = server
	}
}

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
		b.mu.Lock()
		b.open[server] = true
		if address != b.current {
			_ = server.Close()
		}
		b.mu.Unlock()
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
		b.mu.Lock()
		delete(b.open, server)
		b.mu.Unlock()
		return
	}
}

// skip moves on from a server that accepts connections and is of no use.
func (b *balancer) skip() {
	if all := b.servers(); len(all) > 1 {
		b.use(all[1])
	}
}

// watch keeps the list up to date, and leaves a server that fails to give it for one that does.
func (b *balancer) watch(transport *http.Transport) {
	transport.DisableKeepAlives, transport.TLSClientConfig.ServerName = false, "127.0.0.1"
	client := &http.Client{Transport: transport, Timeout: serverTimeout}
	for {
		for i, server := range b.servers() {
			if list := askForServers(client, server); list != nil {
				b.save(list)
				if i > 0 {
					b.use(server)
				}
				break
			}
		}
		time.Sleep(time.Second)
		if len(b.servers()) == 1 {
			time.Sleep(4 * time.Second)
		}
	}
}

func askForServers(client *http.Client, server string) (list []string) {
	if response, err := client.Get("https://" + server + "/v1-k3s/apiservers"); err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&list) // A refusal is no list.
	}
	return list
}

func (b *balancer) save(list []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.Sort(list)
	if !slices.Equal(list, b.saved.ServerAddresses) {
		b.saved.ServerAddresses = list
		replaceFile(b.file, must(json.MarshalIndent(b.saved, "", "  ")))
	}
}
